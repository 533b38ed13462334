// Loads CUPTI, claims it for a recording, and gives it back.
#include <dlfcn.h>

#include <cstdio>
#include <mutex>

#include "collector.h"
#include "cupti.hpp"
#include "streams.hpp"
#include "support.hpp"

namespace gpuprof {
namespace {

// cuptiFinalize can crash with CUDA graphs before CUDA 12.6, whose CUPTI has API version 24.
constexpr uint32_t kFirstSafeFinalize = 24;

Cupti functions;
uint32_t api_version = 0;
CUpti_SubscriberHandle subscriber = nullptr;
bool tracing_activity = false;
char last_error[512] = "";

struct Flushing {
    std::mutex mutex;
    bool allowed = false;
};

void allow_flushing(bool allowed) {
    auto& flushing = process_wide<Flushing>();
    const std::lock_guard guard(flushing.mutex);
    flushing.allowed = allowed;
}

void set_error(const char* text) { (void)std::snprintf(last_error, sizeof last_error, "%s", text); }

int fail(CUptiResult result) {
    const char* text = "an unknown CUPTI error";
    functions.cuptiGetResultString(result, &text);
    set_error(text);
    return result;
}

// If CUPTI is taken, the error is the holder's name, or empty where CUPTI does not know it.
int subscribe() {
    char holder[CUPTI_OLD_SUBSCRIBER_NAME_MIN_LEN] = "";
    CUpti_SubscriberParams params{CUpti_SubscriberParams_STRUCT_SIZE, "gpuprof_nb", holder, sizeof holder};
    const CUptiResult result = functions.subscribe_by_name != nullptr
                                   ? functions.subscribe_by_name(&subscriber, calls::on_driver_call, nullptr, &params)
                                   : functions.cuptiSubscribe(&subscriber, calls::on_driver_call, nullptr);
    if (result == CUPTI_SUCCESS) return result;
    subscriber = nullptr;
    if (result != CUPTI_ERROR_MULTIPLE_SUBSCRIBERS_NOT_SUPPORTED) return fail(result);
    set_error(holder);
    return result;
}

}  // namespace

const Cupti& cupti() { return functions; }

void flush_running_cupti() {
    auto& flushing = process_wide<Flushing>();
    const std::lock_guard guard(flushing.mutex);
    if (flushing.allowed && !streams::capture_open()) activity::flush();
}

}  // namespace gpuprof

using namespace gpuprof;

uint32_t gp_cupti_load(const char* path) {
    void* library = dlopen(path, RTLD_LAZY);
    Cupti found;
    bool complete = library != nullptr;
#define GPUPROF_FIND(function)                                                                            \
    if (complete) found.function = reinterpret_cast<decltype(found.function)>(dlsym(library, #function)); \
    complete = found.function != nullptr;
    GPUPROF_CUPTI_FUNCTIONS(GPUPROF_FIND)
    if (!complete) {
        set_error(dlerror());  // NOLINT(concurrency-mt-unsafe): per thread in glibc
        return 0;
    }
    found.subscribe_by_name = reinterpret_cast<decltype(found.subscribe_by_name)>(dlsym(library, "cuptiSubscribe_v2"));
    functions = found;
    const CUptiResult result = functions.cuptiGetVersion(&api_version);
    if (result == CUPTI_SUCCESS) return api_version;
    fail(result);
    return 0;
}

int gp_cupti_start(int features, size_t buffer_bytes) {
    streams::reset();
    driver_memory::reset();
    if (const int refused = subscribe()) return refused;
    calls::enable(subscriber, features);
    tracing_activity = (features & GP_TRACE_ACTIVITY) != 0;
    const CUptiResult result = tracing_activity ? activity::enable(buffer_bytes) : CUPTI_SUCCESS;
    allow_flushing(tracing_activity);
    if (result == CUPTI_SUCCESS) return result;
    gp_cupti_stop(GP_CUPTI_FINALIZE);
    return fail(result);
}

const char* gp_cupti_error() { return last_error; }

void gp_cupti_evict() {
    if (api_version >= kFirstSafeFinalize) functions.cuptiFinalize();
}

GpCuptiOutcome gp_cupti_stop(int how) {
    GpCuptiOutcome outcome{};
    if (subscriber == nullptr) return outcome;
    allow_flushing(false);
    if (tracing_activity && how != GP_CUPTI_LEAVE_TO_OTHER) outcome.dropped = activity::flush_and_disable();
    const bool capturing = streams::capture_open();
    functions.cuptiUnsubscribe(subscriber);
    subscriber = nullptr;
    streams::reset();
    // Without this, every later launch in the process stays 12 to 40% slower.
    if (how == GP_CUPTI_FINALIZE && !capturing && api_version >= kFirstSafeFinalize) {
        outcome.finalized = functions.cuptiFinalize() == CUPTI_SUCCESS;
    }
    return outcome;
}
