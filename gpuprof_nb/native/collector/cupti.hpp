// The parts of the CUPTI tracer, and the library's functions, found at run time.
#pragma once

#include <cupti_activity.h>
#include <cupti_callbacks.h>
#include <cupti_version.h>

#include "records.h"

// clang-format off
#define GPUPROF_CUPTI_FUNCTIONS(X) \
    X(cuptiGetVersion) X(cuptiGetResultString) X(cuptiSubscribe) X(cuptiUnsubscribe) X(cuptiEnableCallback) \
    X(cuptiGetDeviceId) X(cuptiActivityEnable) X(cuptiActivityDisable) X(cuptiActivityRegisterCallbacks) \
    X(cuptiActivityRegisterTimestampCallback) X(cuptiActivityGetNextRecord) X(cuptiActivityGetNumDroppedRecords) \
    X(cuptiActivityFlushAll) X(cuptiFinalize)
// clang-format on

namespace gpuprof {

struct Cupti {
// NOLINTNEXTLINE(bugprone-macro-parentheses)
#define GPUPROF_DECLARE(function) decltype(&::function) function = nullptr;
    GPUPROF_CUPTI_FUNCTIONS(GPUPROF_DECLARE)
#undef GPUPROF_DECLARE
    decltype(&::cuptiSubscribe_v2) subscribe_by_name = nullptr;  // CUPTI 13.0 and later
};

const Cupti& cupti();
// For a thread that runs beside the starts and stops.
void flush_running_cupti();

namespace calls {
void enable(CUpti_SubscriberHandle subscriber, int features);
void CUPTIAPI on_driver_call(void* unused, CUpti_CallbackDomain domain, CUpti_CallbackId id, const void* data);
}  // namespace calls

namespace driver_memory {
void reset();
// Logs what a successful call allocated or freed.
void log(const CUpti_CallbackData& call, const GpRecord& logged_call);
}  // namespace driver_memory

namespace activity {
CUptiResult enable(size_t buffer_bytes);
// Takes the buffers whose records are all complete.
void flush();
// Returns how many records CUPTI dropped.
uint64_t flush_and_disable();
}  // namespace activity

}  // namespace gpuprof
