// The argument structs that CUPTI hands to driver callbacks.
#pragma once

#include <cupti.h>

#include <cstdint>

namespace gpuprof {

inline uint64_t address(CUdeviceptr pointer) { return pointer; }
inline uint64_t address(const void* pointer) { return reinterpret_cast<uintptr_t>(pointer); }

}  // namespace gpuprof
