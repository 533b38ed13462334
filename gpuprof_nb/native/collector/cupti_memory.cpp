// Logs what libraries other than CuPy's allocators take from the driver.
#include <cupti_driver_cbid.h>

#include <mutex>
#include <set>

#include "cupti.hpp"
#include "driver_parameters.hpp"
#include "log.hpp"
#include "streams.hpp"
#include "support.hpp"

namespace gpuprof::driver_memory {
namespace {

struct Mappings {
    std::mutex mutex;
    std::set<uint64_t> addresses;
};

struct Block {
    uint64_t address = 0;
    uint64_t bytes = 0;
    GpSpace space = GP_FIRST_DEVICE;
};

#define ID(name) CUPTI_DRIVER_TRACE_CBID_##name

template <class Parameters>
const Parameters& as(const CUpti_CallbackData& call) {
    return *static_cast<const Parameters*>(call.functionParams);
}

template <class Parameters>
Block on_device(const CUpti_CallbackData& call, GpSpace space = GP_FIRST_DEVICE) {
    return {*as<Parameters>(call).dptr, as<Parameters>(call).bytesize, space};
}

template <class Parameters>
Block pinned(const CUpti_CallbackData& call) {
    return {address(*as<Parameters>(call).pp), as<Parameters>(call).bytesize, GP_PINNED};
}

Block allocated(CUpti_CallbackId id, const CUpti_CallbackData& call) {
    switch (id) {
        case ID(cuMemAlloc_v2): return on_device<cuMemAlloc_v2_params>(call);
        case ID(cuMemAllocManaged): return on_device<cuMemAllocManaged_params>(call, GP_MANAGED);
        case ID(cuMemAllocHost_v2): return pinned<cuMemAllocHost_v2_params>(call);
        case ID(cuMemHostAlloc): return pinned<cuMemHostAlloc_params>(call);
        case ID(cuMemAllocPitch_v2): {
            const auto& pitched = as<cuMemAllocPitch_v2_params>(call);
            return {*pitched.dptr, *pitched.pPitch * pitched.Height};
        }
        // During a capture these only add a node to the graph.
        case ID(cuMemAllocAsync):
        case ID(cuMemAllocAsync_ptsz):
            return streams::capture_open() ? Block{} : on_device<cuMemAllocAsync_params>(call);
        case ID(cuMemAllocFromPoolAsync):
        case ID(cuMemAllocFromPoolAsync_ptsz):
            return streams::capture_open() ? Block{} : on_device<cuMemAllocFromPoolAsync_params>(call);
        // Virtual memory lives until it is unmapped, even if its handle is released at once.
        case ID(cuMemMap): {
            const auto& mapping = as<cuMemMap_params>(call);
            auto& mappings = process_wide<Mappings>();
            const std::lock_guard guard(mappings.mutex);
            mappings.addresses.insert(mapping.ptr);
            return {mapping.ptr, mapping.size};
        }
        default: return {};
    }
}

// Dated at the start of the call: by its end, another thread may have been given the address.
void log_free(uint64_t freed, int64_t time_ns) {
    if (freed == 0) return;
    GpRecord record{};
    record.kind = GP_FREE;
    record.variant = GP_BY_DRIVER;
    record.start_ns = time_ns;
    record.a = freed;
    gp_append(&record);
}

// One call may unmap several neighbouring mappings.
void log_unmap(const cuMemUnmap_params& range, int64_t time_ns) {
    auto& mappings = process_wide<Mappings>();
    const std::lock_guard guard(mappings.mutex);
    auto each = mappings.addresses.lower_bound(range.ptr);
    while (each != mappings.addresses.end() && *each < range.ptr + range.size) {
        log_free(*each, time_ns);
        each = mappings.addresses.erase(each);
    }
}

}  // namespace

void reset() {
    auto& mappings = process_wide<Mappings>();
    const std::lock_guard guard(mappings.mutex);
    mappings.addresses.clear();
}

void log(const CUpti_CallbackData& call, const GpRecord& logged_call) {
    const CUpti_CallbackId id = logged_call.unit;
    const int64_t start_ns = logged_call.start_ns;
    switch (id) {
        case ID(cuMemFree_v2): return log_free(as<cuMemFree_v2_params>(call).dptr, start_ns);
        case ID(cuMemFreeHost): return log_free(address(as<cuMemFreeHost_params>(call).p), start_ns);
        case ID(cuMemFreeAsync):
        case ID(cuMemFreeAsync_ptsz): return log_free(as<cuMemFreeAsync_params>(call).dptr, start_ns);
        case ID(cuMemUnmap): return log_unmap(as<cuMemUnmap_params>(call), start_ns);
        default: break;
    }
    if (inside_tracked_allocator()) return;
    const Block block = allocated(id, call);
    if (block.address == 0) return;
    uint32_t device = 0;
    if (block.space == GP_FIRST_DEVICE) cupti().cuptiGetDeviceId(call.context, &device);
    GpRecord record{};
    record.kind = GP_ALLOC;
    record.variant = GP_BY_DRIVER;
    record.unit = static_cast<uint16_t>(block.space + device);
    record.stack = logged_call.stack;
    record.span = logged_call.span;
    record.start_ns = logged_call.end_ns;
    record.a = block.address;
    record.b = block.bytes;
    gp_append(&record);
}

}  // namespace gpuprof::driver_memory
