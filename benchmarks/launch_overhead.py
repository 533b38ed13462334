"""Host time per launch under gpuprof_nb and under torch.profiler. It needs a GPU, CuPy and PyTorch.

Each profiler has a process of its own, as torch.profiler leaves later launches slower. The processes
take turns, round after round, so that a slow spell of the machine falls on all of them. The baseline is
a process that is never profiled.
"""

import argparse
import multiprocessing
import operator
import statistics
import time
from collections import defaultdict
from contextlib import nullcontext

ITERATIONS = {"RawKernel": 2000, "CuPy a + b": 2000, "PyTorch x + x": 2000, "Lanczos step": 60}
PROFILERS = [
    "none",
    "none, again (the noise)",
    "gpuprof_nb gpu_trace,lines",
    "gpuprof_nb default",
    "torch.profiler CUDA only",
    "torch.profiler stacks, memory",
]


def make_loops():
    import cupy as cp
    import torch
    from cupyx.scipy import sparse

    tiny = cp.RawKernel('extern "C" __global__ void tiny() {}', "tiny")
    a, b, x = cp.ones(16), cp.ones(16), torch.ones(16, device="cuda")
    size = 10_000
    off = cp.full(size - 1, -1.0)
    matrix = sparse.diags([off, cp.full(size, 2.0), off], [-1, 0, 1]).tocsr()
    v, previous = cp.random.default_rng(0).random((2, size))

    def lanczos():
        w = matrix @ v
        alpha = float(w @ v)
        w -= alpha * v + 0.5 * previous
        return w / float(cp.linalg.norm(w))

    steps = (lambda: tiny((1,), (1,), ()), lambda: a + b, lambda: x + x, lanczos)
    return dict(zip(ITERATIONS, steps, strict=True)), cp.cuda.Device().synchronize


def recording(profiler):
    if profiler.startswith("gpuprof_nb"):
        import gpuprof_nb as kp

        return kp.profile(profiler.split()[1])
    if profiler.startswith("torch"):
        from torch.profiler import ProfilerActivity, profile

        full = "stacks" in profiler
        kinds = [ProfilerActivity.CUDA, ProfilerActivity.CPU] if full else [ProfilerActivity.CUDA]
        return profile(activities=kinds, with_stack=full, profile_memory=full)
    return nullcontext()


def serve(profiler, pipe):
    loops, synchronize = make_loops()

    def microseconds(name):
        step, count = loops[name], ITERATIONS[name]
        for _ in range(count // 10):
            step()
        synchronize()
        start = time.perf_counter()
        for _ in range(count):
            step()
        took = time.perf_counter() - start
        synchronize()
        return took / count * 1e6

    for phase in iter(pipe.recv, None):
        with recording(profiler if phase == "during" else "none") as result:
            times = {name: microseconds(name) for name in loops}
        if phase == "during" and profiler.startswith("gpuprof_nb"):
            assert not result.warnings, result.warnings
            assert result.summary()["kernel_count"] > sum(ITERATIONS.values())
        pipe.send(times)


def measure(rounds):
    context = multiprocessing.get_context("spawn")
    pipes = {}
    for profiler in PROFILERS:
        pipes[profiler], theirs = context.Pipe()
        context.Process(target=serve, args=(profiler, theirs), daemon=True).start()
        theirs.close()
    times = defaultdict(list)
    for phases in [["warm"], *[["during", "after"]] * rounds]:
        for profiler, pipe in pipes.items():
            for phase in phases:
                pipe.send(phase)
                for loop, took in pipe.recv().items():
                    times[profiler, phase, loop].append(took)
    for pipe in pipes.values():
        pipe.send(None)
    return times


def print_table(title, profilers, cell):
    print(f"\n{title}\n\n| Profiler | {' | '.join(ITERATIONS)} |\n|---|{'---:|' * len(ITERATIONS)}")
    for profiler in profilers:
        print(f"| {profiler} | {' | '.join(cell(profiler, loop) for loop in ITERATIONS)} |")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=30)
    times = measure(parser.parse_args().rounds)

    def cells(phase, show):
        def cell(profiler, loop):
            own, plain = times[profiler, phase, loop], times["none", phase, loop]
            best, median = (show(pick(own), pick(plain)) for pick in (min, statistics.median))
            return f"{best:.2f} ({median:.2f})"

        return cell

    print_table("Microseconds per iteration: best round (median)", PROFILERS[:1], cells("during", lambda own, _: own))
    print_table("Microseconds added while recording", PROFILERS[1:], cells("during", operator.sub))
    print_table("Time after a profile, over the baseline's", PROFILERS[1:], cells("after", operator.truediv))


if __name__ == "__main__":
    main()
