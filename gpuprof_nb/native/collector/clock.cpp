// CLOCK_MONOTONIC, at less than half its cost. A thread asks the system at most every 100 us, and counts
// the processor's ticks in between, so the two never differ by more than a fraction of a microsecond.
#include <fcntl.h>
#include <unistd.h>

#include <algorithm>
#include <ctime>
#include <string_view>

#include "collector.h"
#include "support.hpp"

namespace gpuprof {
namespace {

int64_t system_ns() {
    timespec now{};
    clock_gettime(CLOCK_MONOTONIC, &now);
    return now.tv_sec * 1'000'000'000 + now.tv_nsec;
}

#ifdef __x86_64__

constexpr int64_t kTrustedNs = 100'000;
// Over a longer gap the machine may have slept or moved.
constexpr int64_t kLongestGapNs = 10'000'000;
// A reading that took longer was interrupted, and cannot be paired with a tick.
constexpr uint64_t kSlowestReadingTicks = 600;

struct Anchor {
    uint64_t ticks;
    int64_t ns;
    uint64_t trusted_ticks;  // 0 while the rate is not known
    uint64_t rate;           // nanoseconds in 2^32 ticks
    int64_t latest_ns;
};

thread_local Anchor own_anchor{};

// Linux uses this counter only if it is steady, and in step on all cores.
bool system_uses_ticks() noexcept {
    char name[8] = "";
    const int file = open("/sys/devices/system/clocksource/clocksource0/current_clocksource", O_RDONLY | O_CLOEXEC);
    if (file < 0) return false;
    const bool is_tsc = read(file, name, sizeof name - 1) > 0 && std::string_view(name) == "tsc\n";
    close(file);
    return is_tsc;
}

const bool has_ticks = system_uses_ticks();

[[gnu::noinline]] int64_t ask_system(Anchor& anchor, uint64_t before) {
    const int64_t now_ns = system_ns();
    const uint64_t took = __builtin_ia32_rdtsc() - before;
    const int64_t gap_ns = now_ns - anchor.ns;
    if (took > kSlowestReadingTicks || gap_ns < kTrustedNs) return now_ns;
    const uint64_t ticks = before + took / 2;
    const bool is_known = gap_ns < kLongestGapNs && ticks > anchor.ticks;
    anchor.rate = is_known ? (static_cast<uint64_t>(gap_ns) << 32U) / (ticks - anchor.ticks) : 0;
    anchor.trusted_ticks = anchor.rate != 0 ? (uint64_t{kTrustedNs} << 32U) / anchor.rate : 0;
    anchor.ticks = ticks;
    anchor.ns = now_ns;
    return now_ns;
}

int64_t now_ns() {
    if (!has_ticks) return system_ns();
    Anchor& anchor = found_once(own_anchor);
    const uint64_t ticks = __builtin_ia32_rdtsc();
    const uint64_t passed = ticks - anchor.ticks;
    const int64_t found_ns = passed < anchor.trusted_ticks
                                 ? anchor.ns + static_cast<int64_t>(passed * anchor.rate >> 32U)
                                 : ask_system(anchor, ticks);
    return anchor.latest_ns = std::max(found_ns, anchor.latest_ns + 1);
}

#else

int64_t now_ns() { return system_ns(); }

#endif

}  // namespace
}  // namespace gpuprof

int64_t gp_now_ns() { return gpuprof::now_ns(); }
