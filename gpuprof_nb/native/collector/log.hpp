// What the rest of the collector needs from the log, beyond the C interface.
#pragma once

#include "collector.h"

namespace gpuprof {

GpOrigin current_origin();
void set_in_driver(bool inside);
bool inside_tracked_allocator();

}  // namespace gpuprof
