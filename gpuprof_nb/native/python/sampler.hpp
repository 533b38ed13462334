// Samples every Python thread's stack from a thread of its own, with no GIL and no signals.
#pragma once

namespace gpuprof::sampler {

// Needs the GIL. False if no thread could be started, or no other thread can be read.
bool start();
// Takes no more samples, at once: what follows is the profiler's own work.
void pause();
void stop();

}  // namespace gpuprof::sampler
