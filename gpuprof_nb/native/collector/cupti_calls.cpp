// Logs the driver calls that start GPU work, wait for it or allocate, with the caller's line.
// Subscribing to these alone costs half as much as tracing every driver and runtime call.
#include <cupti_driver_cbid.h>

#include <array>
#include <atomic>

#include "cupti.hpp"
#include "digest.hpp"
#include "driver.hpp"
#include "driver_parameters.hpp"
#include "log.hpp"
#include "streams.hpp"
#include "support.hpp"

namespace gpuprof::calls {
namespace {

// Calls that are not logged, but that the drain must know of.
enum Notice : uint8_t { kBeginCapture = 16, kEndCapture, kDestroyStream, kDestroyContext };

struct Arguments {
    CUstream stream = nullptr;
    uint64_t destination = 0;
    uint64_t source = 0;
    uint64_t uploaded_bytes = 0;
};

struct Function {
    const char* name;
    CUpti_CallbackId id;
    uint8_t kind;
    Arguments (*read)(const void* parameters);
};

// NOLINTBEGIN(bugprone-macro-parentheses)
#define PLAIN(name, kind) {#name, CUPTI_DRIVER_TRACE_CBID_##name, kind, nullptr}
#define READ(name, kind, ...)                                           \
    {#name, CUPTI_DRIVER_TRACE_CBID_##name, kind, [](const void* raw) { \
         const auto& p = *static_cast<const name##_params*>(raw);       \
         return Arguments{__VA_ARGS__};                                 \
     }}
// Most functions have a twin for the per-thread default stream.
#define SYNC(name, kind) PLAIN(name, kind), PLAIN(name##_ptds, kind)
#define TWINS(name, kind) PLAIN(name, kind), PLAIN(name##_ptsz, kind)
#define ASYNC(name, kind) READ(name, kind, p.hStream), READ(name##_ptsz, kind, p.hStream)
#define SYNC_COPY(name, to, from)                                      \
    READ(name, GP_CALL_COPY, nullptr, address(p.to), address(p.from)), \
        READ(name##_ptds, GP_CALL_COPY, nullptr, address(p.to), address(p.from))
#define ASYNC_COPY(name, to, from)                                       \
    READ(name, GP_CALL_COPY, p.hStream, address(p.to), address(p.from)), \
        READ(name##_ptsz, GP_CALL_COPY, p.hStream, address(p.to), address(p.from))
#define UPLOAD(name, stream) READ(name, GP_CALL_COPY, stream, p.dstDevice, address(p.srcHost), p.ByteCount)
// NOLINTEND(bugprone-macro-parentheses)

constexpr Function kFunctions[] = {
    ASYNC(cuLaunchKernel, GP_CALL_LAUNCH),
    ASYNC(cuLaunchCooperativeKernel, GP_CALL_LAUNCH),
    READ(cuLaunchKernelEx, GP_CALL_LAUNCH, p.config->hStream),
    READ(cuLaunchKernelEx_ptsz, GP_CALL_LAUNCH, p.config->hStream),
    ASYNC(cuGraphLaunch, GP_CALL_GRAPH),

    SYNC_COPY(cuMemcpy, dst, src),
    UPLOAD(cuMemcpyHtoD_v2, nullptr),
    UPLOAD(cuMemcpyHtoD_v2_ptds, nullptr),
    SYNC_COPY(cuMemcpyDtoH_v2, dstHost, srcDevice),
    SYNC_COPY(cuMemcpyDtoD_v2, dstDevice, srcDevice),
    SYNC_COPY(cuMemcpyPeer, dstDevice, srcDevice),
    ASYNC_COPY(cuMemcpyAsync, dst, src),
    UPLOAD(cuMemcpyHtoDAsync_v2, p.hStream),
    UPLOAD(cuMemcpyHtoDAsync_v2_ptsz, p.hStream),
    ASYNC_COPY(cuMemcpyDtoHAsync_v2, dstHost, srcDevice),
    ASYNC_COPY(cuMemcpyDtoDAsync_v2, dstDevice, srcDevice),
    ASYNC_COPY(cuMemcpyPeerAsync, dstDevice, srcDevice),
    SYNC(cuMemcpy2D_v2, GP_CALL_COPY),
    SYNC(cuMemcpy2DUnaligned_v2, GP_CALL_COPY),
    SYNC(cuMemcpy3D_v2, GP_CALL_COPY),
    SYNC(cuMemcpy3DPeer, GP_CALL_COPY),
    SYNC(cuMemcpyHtoA_v2, GP_CALL_COPY),
    SYNC(cuMemcpyAtoH_v2, GP_CALL_COPY),
    SYNC(cuMemcpyDtoA_v2, GP_CALL_COPY),
    SYNC(cuMemcpyAtoD_v2, GP_CALL_COPY),
    SYNC(cuMemcpyAtoA_v2, GP_CALL_COPY),
    ASYNC(cuMemcpy2DAsync_v2, GP_CALL_COPY),
    ASYNC(cuMemcpy3DAsync_v2, GP_CALL_COPY),
    ASYNC(cuMemcpy3DPeerAsync, GP_CALL_COPY),
    ASYNC(cuMemcpyHtoAAsync_v2, GP_CALL_COPY),
    ASYNC(cuMemcpyAtoHAsync_v2, GP_CALL_COPY),
    ASYNC(cuMemcpyBatchAsync, GP_CALL_COPY),
    ASYNC(cuMemcpyBatchAsync_v2, GP_CALL_COPY),
    ASYNC(cuMemcpy3DBatchAsync, GP_CALL_COPY),
    ASYNC(cuMemcpy3DBatchAsync_v2, GP_CALL_COPY),

    SYNC(cuMemsetD8_v2, GP_CALL_MEMSET),
    SYNC(cuMemsetD16_v2, GP_CALL_MEMSET),
    SYNC(cuMemsetD32_v2, GP_CALL_MEMSET),
    SYNC(cuMemsetD2D8_v2, GP_CALL_MEMSET),
    SYNC(cuMemsetD2D16_v2, GP_CALL_MEMSET),
    SYNC(cuMemsetD2D32_v2, GP_CALL_MEMSET),
    ASYNC(cuMemsetD8Async, GP_CALL_MEMSET),
    ASYNC(cuMemsetD16Async, GP_CALL_MEMSET),
    ASYNC(cuMemsetD32Async, GP_CALL_MEMSET),
    ASYNC(cuMemsetD2D8Async, GP_CALL_MEMSET),
    ASYNC(cuMemsetD2D16Async, GP_CALL_MEMSET),
    ASYNC(cuMemsetD2D32Async, GP_CALL_MEMSET),

    PLAIN(cuCtxSynchronize, GP_CALL_SYNC),
    PLAIN(cuCtxSynchronize_v2, GP_CALL_SYNC),
    PLAIN(cuEventSynchronize, GP_CALL_SYNC),
    TWINS(cuStreamSynchronize, GP_CALL_SYNC),

    PLAIN(cuMemAlloc_v2, GP_CALL_ALLOC),
    PLAIN(cuMemAllocPitch_v2, GP_CALL_ALLOC),
    PLAIN(cuMemAllocManaged, GP_CALL_ALLOC),
    PLAIN(cuMemAllocHost_v2, GP_CALL_ALLOC),
    PLAIN(cuMemHostAlloc, GP_CALL_ALLOC),
    PLAIN(cuMemMap, GP_CALL_ALLOC),
    TWINS(cuMemAllocAsync, GP_CALL_ALLOC),
    TWINS(cuMemAllocFromPoolAsync, GP_CALL_ALLOC),
    PLAIN(cuMemFree_v2, GP_CALL_FREE),
    PLAIN(cuMemFreeHost, GP_CALL_FREE),
    PLAIN(cuMemUnmap, GP_CALL_FREE),
    TWINS(cuMemFreeAsync, GP_CALL_FREE),

    PLAIN(cuDevicePrimaryCtxRetain, GP_CALL_LOAD),
    PLAIN(cuCtxCreate_v2, GP_CALL_LOAD),
    PLAIN(cuCtxCreate_v3, GP_CALL_LOAD),
    PLAIN(cuCtxCreate_v4, GP_CALL_LOAD),
    PLAIN(cuModuleLoad, GP_CALL_LOAD),
    PLAIN(cuModuleLoadData, GP_CALL_LOAD),
    PLAIN(cuModuleLoadDataEx, GP_CALL_LOAD),
    PLAIN(cuModuleLoadFatBinary, GP_CALL_LOAD),
    PLAIN(cuLibraryLoadData, GP_CALL_LOAD),
    PLAIN(cuLibraryLoadFromFile, GP_CALL_LOAD),

    TWINS(cuStreamBeginCapture, kBeginCapture),
    TWINS(cuStreamBeginCapture_v2, kBeginCapture),
    TWINS(cuStreamBeginCaptureToGraph, kBeginCapture),
    TWINS(cuStreamEndCapture, kEndCapture),
    READ(cuStreamDestroy_v2, kDestroyStream, p.hStream),
    PLAIN(cuCtxDestroy_v2, kDestroyContext),
    PLAIN(cuDevicePrimaryCtxReset, kDestroyContext),
    PLAIN(cuDevicePrimaryCtxReset_v2, kDestroyContext),
};

constexpr auto kById = [] {
    std::array<const Function*, CUPTI_DRIVER_TRACE_CBID_SIZE> table{};
    for (const Function& function : kFunctions) table[function.id] = &function;
    return table;
}();

struct OpenCall {
    uint32_t recording;
    uint32_t correlation;
    int64_t start_ns;
};

std::atomic<int> wanted_features{0};
thread_local OpenCall open_call{};

bool succeeded(const CUpti_CallbackData& call) {
    return *static_cast<const CUresult*>(call.functionReturnValue) == CUDA_SUCCESS;
}

void take_notice(const Function& function, const CUpti_CallbackData& call) {
    const bool entering = call.callbackSite == CUPTI_API_ENTER;
    if (function.kind == kBeginCapture && entering) streams::capture_begins();
    if (function.kind == kBeginCapture && !entering && !succeeded(call)) streams::capture_ends();
    if (function.kind == kEndCapture && !entering) streams::capture_ends();
    if (function.kind == kDestroyStream && entering)
        streams::about_to_destroy(function.read(call.functionParams).stream);
    if (function.kind == kDestroyContext && entering) streams::context_about_to_go();
}

void log_digest(const Arguments& upload, uint32_t correlation) {
    GpRecord record{};
    record.kind = GP_DIGEST;
    record.name = correlation;
    record.a = sampled_digest(upload.source, upload.uploaded_bytes);
    gp_append(&record);
}

void log_call(const Function& function, const CUpti_CallbackData& call) {
    GpRecord record{};
    record.end_ns = gp_now_ns();
    record.start_ns = open_call.start_ns;
    record.kind = GP_CALL;
    record.variant = function.kind;
    record.unit = static_cast<uint16_t>(function.id);
    record.name = call.correlationId;

    const GpOrigin origin = current_origin();
    record.stack = origin.stack;
    record.span = origin.span;
    if (origin.borrowed != 0) record.variant |= GP_CALL_BORROWED;

    const bool done = succeeded(call);
    const int features = wanted_features.load(std::memory_order_relaxed);
    if (done && function.kind <= GP_CALL_MEMSET) {
        const Arguments arguments = function.read != nullptr ? function.read(call.functionParams) : Arguments{};
        record.a = arguments.destination;
        record.b = arguments.source;
        streams::used(call.context, arguments.stream);
        if (arguments.uploaded_bytes != 0) log_digest(arguments, call.correlationId);
    } else if (done && (features & GP_TRACE_MEMORY) != 0) {
        driver_memory::log(call, record);
    }
    if (!done || streams::capture_open()) record.variant |= GP_CALL_IDLE;
    gp_append(&record);
}

}  // namespace

void enable(CUpti_SubscriberHandle subscriber, int features) {
    wanted_features = features;
    for (const Function& function : kFunctions) {
        if ((features & GP_TRACE_ACTIVITY) == 0 && function.kind <= GP_CALL_SYNC) continue;
        // CUPTI 12 refuses the ids of functions that came with 13, which nothing can call there.
        cupti().cuptiEnableCallback(1, subscriber, CUPTI_CB_DOMAIN_DRIVER_API, function.id);
        GpRecord record{};
        record.kind = GP_CALL_NAME;
        record.unit = static_cast<uint16_t>(function.id);
        record.name = gp_intern(function.name, std::strlen(function.name));
        gp_append(&record);
    }
}

void CUPTIAPI on_driver_call(void*, CUpti_CallbackDomain domain, CUpti_CallbackId id, const void* data) {
    const uint32_t recording = gp_recording();
    if (recording == 0 || domain != CUPTI_CB_DOMAIN_DRIVER_API || id >= kById.size()) return;
    const Function* function = kById[id];
    if (function == nullptr || OwnCalls::active()) return;
    const auto& call = *static_cast<const CUpti_CallbackData*>(data);
    without_throwing([&] {
        if (function->kind >= kBeginCapture) {
            take_notice(*function, call);
        } else if (call.callbackSite == CUPTI_API_ENTER) {
            set_in_driver(true);
            open_call = {recording, call.correlationId, gp_now_ns()};
        } else {
            if (open_call.recording == recording && open_call.correlation == call.correlationId)
                log_call(*function, call);
            open_call.recording = 0;
            set_in_driver(false);
        }
    });
}

}  // namespace gpuprof::calls
