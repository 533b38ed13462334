// A CUDA program that knows nothing of gpuprof_nb. With an argument, it aborts at the end. $STEPS is its count.
#include <nvtx3/nvToolsExt.h>
#include <unistd.h>

#include <cstdio>
#include <cstdlib>
#include <vector>

template <class T>
__global__ void add_one(T* values) {
    values[blockIdx.x * blockDim.x + threadIdx.x] += 1;
}

__global__ void spin(long long ns) {
    long long start, now;
    asm volatile("mov.u64 %0, %%globaltimer;" : "=l"(start));
    do asm volatile("mov.u64 %0, %%globaltimer;" : "=l"(now));
    while (now - start < ns);
}

int main(int argc, char**) {
    const int steps = std::getenv("STEPS") ? std::atoi(std::getenv("STEPS")) : 25;
    std::vector<float> host(1 << 20);
    float* device;
    cudaMalloc(&device, 4 << 20);
    cudaMemcpy(device, host.data(), 4 << 20, cudaMemcpyHostToDevice);
    nvtxRangePushA("loop");
    for (int step = 0; step < steps; ++step) add_one<<<4096, 256>>>(device);
    nvtxRangePop();
    cudaMemcpy(host.data(), device, 4 << 20, cudaMemcpyDeviceToHost);
    std::printf("%g\n", host[0]);
    spin<<<1, 1>>>(20'000'000);
    if (argc > 1) sleep(1), std::abort();
}
