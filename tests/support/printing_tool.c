// A Kokkos tool that prints its callbacks to the file in $PRINTED: an independent count.
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>

typedef struct {
    char name[64];
} Space;

static FILE* out;
static uint64_t handles = 1000;

#define SAY(...) (fprintf(out, __VA_ARGS__), fflush(out))
#define KERNEL(name, word)                                                        \
    void kokkosp_begin_##name(const char* label, uint32_t device, uint64_t* id) { \
        SAY(word "\t%s\t0\n", label), *id = ++handles;                            \
    }                                                                             \
    void kokkosp_end_##name(uint64_t id) {                                        \
        if (id <= 1000 || id > handles) abort();                                  \
    }

KERNEL(parallel_for, "kernel")
KERNEL(parallel_reduce, "kernel")
KERNEL(parallel_scan, "kernel")
KERNEL(fence, "fence")

void kokkosp_init_library(void) { out = out ? out : fopen(getenv("PRINTED"), "w"); }
void kokkosp_finalize_library(void) {}
void kokkosp_request_tool_settings(uint32_t count, _Bool* fences) { *fences = 0; }
void kokkosp_push_profile_region(const char* label) { SAY("region\t%s\t0\n", label); }
void kokkosp_profile_event(const char* label) { SAY("event\t%s\t0\n", label); }
void kokkosp_allocate_data(Space space, const char* label, void* pointer, uint64_t bytes) {
    if (pointer) SAY("allocate\t%s/%s\t%lu\n", space.name, label, bytes);
}
void kokkosp_deallocate_data(Space space, const char* label, void* pointer, uint64_t bytes) {
    if (pointer) SAY("free\t%s/%s\t%lu\n", space.name, label, bytes);
}
void kokkosp_begin_deep_copy(Space to, const char* a, void* b, Space from, const char* c, void* d, uint64_t bytes) {
    SAY("copy\t\t%lu\n", bytes);
}
