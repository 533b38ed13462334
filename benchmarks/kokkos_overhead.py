"""What the Kokkos tool adds to an empty parallel_for, and its memory over ten million of them.

It needs Debian's libtrilinos-kokkos-dev, and 1 GB of temporary disk space.
"""

import os
import statistics
import subprocess
import tempfile
from pathlib import Path

import gpuprof_nb as kp

ROUNDS = 60
PROGRAM = r"""
#include <sys/resource.h>
#include <Kokkos_Core.hpp>
#include <chrono>
#include <cstdio>
#include <ctime>

template <class Step>
double nanoseconds(long count, Step step) {
    const auto start = std::chrono::steady_clock::now();
    for (long each = 0; each < count; ++each) step();
    return std::chrono::duration<double, std::nano>(std::chrono::steady_clock::now() - start).count() / count;
}

int main(int argc, char** argv) {
    Kokkos::initialize(argc, argv);
    const std::string label = "empty";
    timespec now;
    const double clock = nanoseconds(1000000, [&] { clock_gettime(CLOCK_MONOTONIC, &now); });
    const double kernel = nanoseconds(atol(argv[1]), [&] { Kokkos::parallel_for(label, 1, KOKKOS_LAMBDA(int){}); });
    Kokkos::finalize();
    char peak[64] = "";
    FILE* status = fopen("/proc/self/status", "r");
    while (fgets(peak, sizeof peak, status) && strncmp(peak, "VmHWM", 5)) continue;
    std::printf("%f %f %ld\n", clock, kernel, atol(peak + 6));
}
"""
EMPTY_TOOL = """
extern "C" void kokkosp_request_tool_settings(unsigned, bool* fences) { *fences = false; }
extern "C" void kokkosp_begin_parallel_for(const char*, unsigned, unsigned long*) {}
extern "C" void kokkosp_end_parallel_for(unsigned long) {}
"""


def compile_to(path, source, *flags):
    command = ["c++", "-O2", "-I/usr/include/trilinos", "-x", "c++", "-", "-o", path, *flags]
    subprocess.run(command, input=source, text=True, check=True)
    return path


def main(folder):
    program = compile_to(folder / "empty", PROGRAM, "-ltrilinos_kokkoscore", "-ldl")
    tools = {
        "empty tool": compile_to(folder / "tool.so", EMPTY_TOOL, "-shared", "-fPIC"),
        "gpuprof_nb": kp.kokkos_library(),
    }

    def run(tool, kernels):
        env = {**os.environ, "KOKKOS_PROFILE_LIBRARY": str(tools[tool])}
        said = subprocess.run([program, str(kernels)], cwd=folder, env=env, capture_output=True, text=True, check=True)
        for spool in folder.glob("*.kspool"):
            assert spool.stat().st_size > kernels * 2 * 48, "records were dropped"
            spool.unlink()
        return [float(each) for each in said.stdout.splitlines()[-1].split()]

    rounds = [{tool: run(tool, 1_000_000) for tool in tools} for _ in range(ROUNDS)]
    print("| Nanoseconds | Best | Median |\n|---|---:|---:|")
    rows = {
        "One clock read": [each["empty tool"][0] for each in rounds],
        **{f"parallel_for, {tool}": [each[tool][1] for each in rounds] for tool in tools},
    }
    picked = [[pick(values) for pick in (min, statistics.median)] for values in rows.values()]
    for name, (best, median) in zip(rows, picked, strict=True):
        print(f"| {name} | {best:.0f} | {median:.0f} |")
    best, median = ((ours - empty) / clock for clock, empty, ours in zip(*picked, strict=True))
    print(f"| Added, in clock reads (target: 5) | {best:.1f} | {median:.1f} |")
    for kernels in (1_000_000, 10_000_000):
        print(f"Peak resident memory over {kernels:,} kernels: {run('gpuprof_nb', kernels)[2] / 1000:.0f} MB")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as temporary:
        main(Path(temporary))
