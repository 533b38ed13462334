// What the rest of the collector needs from the log, beyond the C interface.
#pragma once

#include <string>

#include "collector.h"

namespace gpuprof {

std::string interned(uint32_t id);
// It sees each record before it is appended, until the recording ends.
void set_record_watcher(void (*watcher)(const GpRecord&));
GpOrigin python_origin();
// The same, with the spans of Kokkos and NVTX.
GpOrigin current_origin();
void set_in_driver(bool inside);
bool inside_tracked_allocator();

}  // namespace gpuprof
