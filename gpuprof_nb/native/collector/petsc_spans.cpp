// PETSc's logging is not thread safe, so neither is this.
#include "petsc_spans.hpp"

#include <array>
#include <cmath>
#include <cstring>

#include "log.hpp"
#include "native_spans.hpp"
#include "options.hpp"
#include "support.hpp"

namespace gpuprof::petsc {
namespace {

constexpr native_spans::Key kEventKeys = 0x5E7CULL << 48U;
constexpr native_spans::Key kStageKeys = 0x5E7DULL << 48U;

// A sum of PETSc's running totals. It counts a message at both ends, and halves that in its log.
struct Amount {
    const char* column;
    double scale;
    std::array<const char*, 4> symbols;
    std::array<const double*, 4> totals{};
    double last = 0;
    uint32_t name = 0;

    double take() {
        double now = 0;
        for (const double* total : totals) now += total != nullptr ? *total : 0;
        const double added = (now - last) * scale;
        last = now;
        return added;
    }
};

std::array<Amount, 4> amounts{{
    {nullptr, 1, {"petsc_TotalFlops"}},
    {"messages", 0.5, {"petsc_send_ct", "petsc_isend_ct", "petsc_recv_ct", "petsc_irecv_ct"}},
    {"message_bytes", 0.5, {"petsc_send_len", "petsc_isend_len", "petsc_recv_len", "petsc_irecv_len"}},
    {"reductions", 1, {"petsc_allreduce_ct", "petsc_gather_ct", "petsc_scatter_ct"}},
}};
uint32_t counted_recording = 0;
uint32_t pattern = 0;  // 0 until PETSc does something, so that an idle one adds no columns

bool is_counting() { return counted_recording != 0 && counted_recording == gp_recording(); }

uint32_t intern(const char* text) { return gp_intern(text, std::strlen(text)); }

void add_columns() {
    if (pattern != 0) return;
    pattern = intern("petsc");
    for (Amount& each : amounts) {
        if (each.column == nullptr) continue;
        each.name = intern(each.column);
        gp_log_counter(0, GP_ADDED, each.name, 0);
    }
}

// Charges what PETSc counted since the last edge. A Python region may have opened since, unless an event is ending.
void charge(bool to_regions_too) {
    for (Amount& each : amounts) {
        const double added = each.take();
        if (added <= 0) continue;
        add_columns();
        const uint32_t span = gp_innermost_span(to_regions_too ? python_origin().span : 0);
        const GpRecord flops{GP_FLOPS, 0, 0, 0, 0, span, gp_now_ns(), 0, bits_of(added), 0};
        each.column != nullptr ? gp_log_counter(span, GP_ADDED, each.name, added) : gp_append(&flops);
    }
}

void begin(native_spans::Key key, int kind, const char* name) {
    if (!is_counting()) return;
    charge(false);
    add_columns();
    const uint32_t span = native_spans::push(key, {kind, name});
    // A mark with a pattern is one that lasts. Its flops are 0, not unknown.
    const GpRecord detail{GP_SPAN_DETAIL, 0, 0, pattern, 0, span, 0, 0, bits_of(0), bits_of(NAN)};
    if (span != 0) gp_append(&detail);
}

void end(native_spans::Key key, bool is_event) {
    if (!is_counting()) return;
    charge(is_event);
    native_spans::pop(key);
}

}  // namespace

bool start_counting(void* library) {
    for (Amount& each : amounts) {
        for (size_t at = 0; at < each.symbols.size() && each.symbols[at] != nullptr; ++at) {
            if (!find(library, each.symbols[at], each.totals[at])) return false;
        }
        each.take();
    }
    counted_recording = gp_recording();
    pattern = 0;
    return true;
}

void stop_counting() {
    if (is_counting()) charge(false);
    counted_recording = 0;
}

void begin_event(int event, const char* name) { begin(kEventKeys | static_cast<uint32_t>(event), GP_MARK, name); }
void end_event(int event) { end(kEventKeys | static_cast<uint32_t>(event), true); }
void begin_stage(int stage, const char* name) { begin(kStageKeys | static_cast<uint32_t>(stage), GP_STAGE, name); }
void end_stage(int stage) { end(kStageKeys | static_cast<uint32_t>(stage), false); }

}  // namespace gpuprof::petsc

#pragma GCC visibility push(default)
extern "C" {

// Each returns an Outcome. Kokkos's labels pass through the same filters.
int gp_petsc_filter(const char* filter) {
    using namespace gpuprof;
    bool readable = false;
    without_throwing([&] { readable = native_spans::set_filters(filter, variable("KOKKOS_PROFILE_REGEX").c_str()); });
    return readable ? petsc::kDone : petsc::kWithoutFilter;
}

// PetscFinalize calls it too, before it resets its totals.
int gp_petsc_detach() {
    using namespace gpuprof::petsc;
    remove_handler();
    const Outcome outcome = unchain_callbacks();
    stop_counting();
    return outcome;
}

// `library` is a handle through which PETSc's symbols are found. PETSc must be initialised.
int gp_petsc_attach(void* library, uintptr_t comm_self) {
    using namespace gpuprof::petsc;
    gp_petsc_detach();  // a forked child has its parent's
    int (*at_finalize)(int (*)()) = nullptr;
    if (!find(library, "PetscRegisterFinalize", at_finalize) || !start_counting(library)) return kUnknownLayout;
    static bool is_registered = false;
    if (!is_registered) {
        is_registered = at_finalize([] {
                            gp_petsc_detach();
                            is_registered = false;
                            return 0;
                        }) == 0;
    }
    return dlsym(library, "PetscLogHandlers") != nullptr ? add_handler(library, comm_self) : chain_callbacks(library);
}
}
#pragma GCC visibility pop
