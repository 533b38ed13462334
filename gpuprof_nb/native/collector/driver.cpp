#include "driver.hpp"

#include <dlfcn.h>

namespace gpuprof {
namespace {

thread_local int own_call_depth = 0;

template <class Function>
bool find(void* library, const char* name, Function& function) {
    function = reinterpret_cast<Function>(dlsym(library, name));
    return function != nullptr;
}

const Driver* load_driver() {
    static Driver loaded;
    void* library = dlopen("libcuda.so.1", RTLD_LAZY);
    if (library == nullptr) return nullptr;
    bool complete = find(library, "cuEventElapsedTime", loaded.elapsed_ms) &&
                    find(library, "cuProfilerStart", loaded.profiler_start) &&
                    find(library, "cuProfilerStop", loaded.profiler_stop);
// Two steps, so that cuda.h's macros turn a name into its versioned symbol first.
#define GPUPROF_QUOTE(symbol) #symbol
#define GPUPROF_FIND(function) complete = complete && find(library, GPUPROF_QUOTE(function), loaded.function);
    GPUPROF_DRIVER_FUNCTIONS(GPUPROF_FIND)
    return complete ? &loaded : nullptr;
}

}  // namespace

const Driver* driver() {
    static const Driver* const loaded = load_driver();
    return loaded;
}

CUcontext existing_context() {
    const Driver* cuda = driver();
    CUcontext context = nullptr;
    if (cuda == nullptr || cuda->cuCtxGetCurrent(&context) != CUDA_SUCCESS) return nullptr;
    if (context != nullptr) return context;
    // The runtime binds a new thread to device 0's primary context at its first call.
    unsigned flags = 0;
    int active = 0;
    if (cuda->cuDevicePrimaryCtxGetState(0, &flags, &active) != CUDA_SUCCESS || active == 0) return nullptr;
    if (cuda->cuDevicePrimaryCtxRetain(&context, 0) != CUDA_SUCCESS) return nullptr;
    cuda->cuDevicePrimaryCtxRelease(0);
    return context;
}

std::map<int, std::string> devices_in_use() {
    std::map<int, std::string> names;
    const Driver* cuda = driver();
    unsigned flags = 0;
    int active = 0;
    for (int device = 0; cuda != nullptr && cuda->cuDevicePrimaryCtxGetState(device, &flags, &active) == CUDA_SUCCESS;
         ++device) {
        char name[256] = "";
        if (active != 0 && cuda->cuDeviceGetName(name, sizeof name, device) == CUDA_SUCCESS) names[device] = name;
    }
    return names;
}

bool is_capturing(CUstream stream) {
    CUstreamCaptureStatus status = CU_STREAM_CAPTURE_STATUS_NONE;
    const CUresult result = driver()->cuStreamIsCapturing(stream, &status);
    return result == CUDA_ERROR_STREAM_CAPTURE_IMPLICIT || status != CU_STREAM_CAPTURE_STATUS_NONE;
}

OwnCalls::OwnCalls(CUcontext context) {
    ++own_call_depth;
    CUcontext current = nullptr;
    driver()->cuCtxGetCurrent(&current);
    pushed_ = current != context && driver()->cuCtxPushCurrent(context) == CUDA_SUCCESS;
    driver()->cuThreadExchangeStreamCaptureMode(&mode_);
}

OwnCalls::~OwnCalls() {
    driver()->cuThreadExchangeStreamCaptureMode(&mode_);
    CUcontext popped = nullptr;
    if (pushed_) driver()->cuCtxPopCurrent(&popped);
    --own_call_depth;
}

bool OwnCalls::active() { return own_call_depth > 0; }

}  // namespace gpuprof
