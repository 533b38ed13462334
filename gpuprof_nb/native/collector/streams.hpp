// The streams that the recording gave work to, and whether a graph is being captured.
#pragma once

#include <cuda.h>

namespace gpuprof::streams {

void reset();
void used(CUcontext context, CUstream stream);
void about_to_destroy(CUstream stream);
void context_about_to_go();
void capture_begins();
void capture_ends();
bool capture_open();

}  // namespace gpuprof::streams
