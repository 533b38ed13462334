// Tells whether two uploads carried the same data, from a few samples of it.
#pragma once

#include <sys/uio.h>
#include <unistd.h>

#include <array>
#include <cstdint>
#include <functional>
#include <string_view>

namespace gpuprof {

// 0 if the memory cannot be read. The kernel reads it, as CUDA lets a "host" source be a device pointer.
inline uint64_t sampled_digest(uint64_t address, uint64_t bytes) {
    constexpr size_t kSpots = 5;
    constexpr size_t kSpotBytes = 128;
    std::array<char, kSpots * kSpotBytes> sample{};
    std::array<iovec, kSpots> spots{};
    const bool is_whole = bytes <= sample.size();
    const size_t count = is_whole ? 1 : kSpots;
    const size_t each = is_whole ? bytes : kSpotBytes;
    for (size_t spot = 0; spot < count; ++spot) {
        const uint64_t offset = (bytes - each) * spot / (kSpots - 1);
        spots[spot] = {reinterpret_cast<void*>(address + offset), each};  // NOLINT(performance-no-int-to-ptr)
    }
    const iovec into{sample.data(), count * each};
    if (process_vm_readv(getpid(), &into, 1, spots.data(), count, 0) != static_cast<ssize_t>(into.iov_len)) return 0;
    return std::hash<std::string_view>{}({sample.data(), into.iov_len}) | 1;
}

}  // namespace gpuprof
