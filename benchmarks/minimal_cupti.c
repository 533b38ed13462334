// The least that any CUPTI tracer costs: activity records for kernels, copies and memsets, counted and thrown away.
// On request it also subscribes to the launches with an empty callback, without which no tracer can know their lines.
#include <stdatomic.h>
#include <stdint.h>
#include <stdlib.h>

enum { MEMCPY = 1, MEMSET = 2, CONCURRENT_KERNEL = 10, FLUSH_FORCED = 1, BUFFER_BYTES = 1 << 20 };
enum { DRIVER_API = 1, LAUNCH_KERNEL = 307, LAUNCH_KERNEL_EX = 652 };

int cuptiActivityRegisterCallbacks(void* lend, void* take);
int cuptiActivityEnable(int kind);
int cuptiActivityDisable(int kind);
int cuptiActivityGetNextRecord(uint8_t* buffer, size_t used, void** record);
int cuptiActivityFlushAll(uint32_t flags);
int cuptiSubscribe(void** subscriber, void* callback, void* data);
int cuptiEnableCallback(uint32_t enable, void* subscriber, int domain, uint32_t id);
int cuptiUnsubscribe(void* subscriber);
int cuptiFinalize(void);

static const int kinds[] = {CONCURRENT_KERNEL, MEMCPY, MEMSET};
static _Atomic int records;
static uint8_t* _Atomic spare;
static void* subscriber;

static void lend(uint8_t** buffer, size_t* size, size_t* most_records) {
    *size = BUFFER_BYTES;
    *buffer = atomic_exchange(&spare, NULL);
    if (*buffer == NULL) *buffer = malloc(BUFFER_BYTES);
    *most_records = 0;
}

static void take(void* context, uint32_t stream, uint8_t* buffer, size_t size, size_t used) {
    for (void* record = NULL; cuptiActivityGetNextRecord(buffer, used, &record) == 0;) ++records;
    free(atomic_exchange(&spare, buffer));
}

static void ignore(void* data, int domain, uint32_t id, const void* call) {}

void start(int with_callback) {
    records = 0;
    subscriber = NULL;
    if (with_callback && cuptiSubscribe(&subscriber, ignore, NULL) == 0) {
        cuptiEnableCallback(1, subscriber, DRIVER_API, LAUNCH_KERNEL);
        cuptiEnableCallback(1, subscriber, DRIVER_API, LAUNCH_KERNEL_EX);
    }
    cuptiActivityRegisterCallbacks(lend, take);
    for (int each = 0; each < 3; ++each) cuptiActivityEnable(kinds[each]);
}

int stop(void) {
    for (int each = 0; each < 3; ++each) cuptiActivityDisable(kinds[each]);
    cuptiActivityFlushAll(FLUSH_FORCED);
    if (subscriber != NULL) cuptiUnsubscribe(subscriber);
    cuptiFinalize();
    return records;
}
