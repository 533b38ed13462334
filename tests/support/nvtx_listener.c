// An NVTX tool, as Nsight is one, that prints the ranges that it is given.
#include <stdint.h>
#include <stdio.h>

typedef struct {
    size_t size;
    int (*functions_of)(int module, void**** table, unsigned* count);
} Callbacks;

static void mark(const char* text) { printf("mark %s\n", text); }
static uint64_t start(const char* text) { return printf("start %s\n", text), 77; }
static void end(uint64_t range) { printf("end %d\n", (int)range); }
static int push(const char* text) { return printf("push %s\n", text), 0; }
static int pop(void) { return printf("pop\n"), 0; }

// NVTX's attributes hold the message at byte 40.
static int push_with_attributes(const char** attributes) { return push(attributes[5]); }

int InitializeInjectionNvtx2(const void* (*export_table)(uint32_t)) {
    void*** table;
    unsigned count;
    ((const Callbacks*)export_table(1))->functions_of(1, &table, &count);
    *table[2] = mark, *table[5] = start, *table[7] = end;
    *table[8] = push_with_attributes, *table[9] = push, *table[11] = pop;
    return 1;
}
