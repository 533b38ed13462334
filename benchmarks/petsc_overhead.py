"""What the petsc component adds to a PETSc event, beside PETSc's own logging, and to a profile that has no PETSc."""

import statistics
import time

import gpuprof_nb as kp

ROUNDS, EVENTS, PROFILES = 15, 50_000, 300


def empty_profile_s(components):
    started = time.perf_counter()
    with kp.profile(components):
        pass
    return time.perf_counter() - started


def event_s(vector):
    started = time.perf_counter()
    for _ in range(EVENTS):
        vector.shift(1)
    return (time.perf_counter() - started) / EVENTS


def profiled_event_s(vector, components):
    with kp.profile(components):
        return event_s(vector)


def main():
    pairs = [(empty_profile_s("default"), empty_profile_s("-petsc")) for _ in range(PROFILES)]
    print(f"An empty profile without PETSc, on over off: {statistics.median(on / off for on, off in pairs):.2f}")

    from petsc4py import PETSc

    vector = PETSc.Vec().createSeq(1)
    rounds = [(profiled_event_s(vector, "default"), profiled_event_s(vector, "-petsc")) for _ in range(ROUNDS)]
    ours_s = statistics.median(on - off for on, off in rounds)
    unlogged_s = statistics.median(event_s(vector) for _ in range(ROUNDS))
    PETSc.Log.begin()
    theirs_s = statistics.median(event_s(vector) for _ in range(ROUNDS)) - unlogged_s
    print(
        f"An event: {ours_s * 1e9:.0f} ns, {ours_s / theirs_s:.1f} times the {theirs_s * 1e9:.0f} ns of PETSc's own log"
    )


if __name__ == "__main__":
    main()
