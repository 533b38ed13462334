// The least that any CUPTI tracer costs: activity records for kernels, copies and memsets, counted and thrown away.
#include <stdint.h>
#include <stdlib.h>

enum { MEMCPY = 1, MEMSET = 2, CONCURRENT_KERNEL = 10, FLUSH_FORCED = 1, BUFFER_BYTES = 1 << 20 };

int cuptiActivityRegisterCallbacks(void* lend, void* take);
int cuptiActivityEnable(int kind);
int cuptiActivityDisable(int kind);
int cuptiActivityGetNextRecord(uint8_t* buffer, size_t used, void** record);
int cuptiActivityFlushAll(uint32_t flags);
int cuptiFinalize(void);

static const int kinds[] = {CONCURRENT_KERNEL, MEMCPY, MEMSET};
static _Atomic int records;

static void lend(uint8_t** buffer, size_t* size, size_t* most_records) {
    *buffer = malloc(*size = BUFFER_BYTES);
    *most_records = 0;
}

static void take(void* context, uint32_t stream, uint8_t* buffer, size_t size, size_t used) {
    for (void* record = NULL; cuptiActivityGetNextRecord(buffer, used, &record) == 0;) ++records;
    free(buffer);
}

void start(void) {
    records = 0;
    cuptiActivityRegisterCallbacks(lend, take);
    for (int each = 0; each < 3; ++each) cuptiActivityEnable(kinds[each]);
}

int stop(void) {
    for (int each = 0; each < 3; ++each) cuptiActivityDisable(kinds[each]);
    cuptiActivityFlushAll(FLUSH_FORCED);
    cuptiFinalize();
    return records;
}
