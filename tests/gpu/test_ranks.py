"""Two MPI ranks that share one real GPU. It needs mpi4py and MPICH, as from `pip install mpi4py mpich`."""

import sys

import pytest

import gpuprof_nb as kp
from support.programs import SPIN_SOURCE
from support.ranks import mpiexec, needs, run
from support.tables import only

pytestmark = needs("mpi4py")
LAUNCHES, SPIN_S = (3, 7), 0.02
# They take turns, as two processes' kernels would share the GPU's time.
JOB = f"""\
import sys
from contextlib import nullcontext
import cupy as cp, numpy as np
from mpi4py import MPI
import gpuprof_nb as kp
world = MPI.COMM_WORLD
name = f"spin_on_{{world.rank}}"
spin = cp.RawKernel({SPIN_SOURCE!r}.replace("spin", name), name)
spin((1,), (1,), (np.int64(0),))
cp.cuda.Device().synchronize()
kp.settings.rank_timeline = True
with kp.profile(comm=world) if sys.argv[1:] else nullcontext() as profile:
    held = kp.label(cp.empty(1_000_000 * (world.rank + 1)), "held")
    for turn in range(2):
        world.Barrier()
        with kp.region("turn"):
            for _ in range({LAUNCHES}[turn] * (turn == world.rank)):
                spin((1,), (1,), (np.int64({SPIN_S * 1e9:.0f}),))
            cp.cuda.Device().synchronize()
    world.Barrier()
if profile and world.rank == 0:
    profile.save(sys.argv[1])
"""


@pytest.mark.parametrize("way", ["comm", "run"])
def test_two_ranks_on_one_gpu_each_show_their_own_kernels(way, tmp_path):
    (tmp_path / "job.py").write_text(JOB)
    outside = [sys.executable, "-m", "gpuprof_nb", "run", "-o", "out.kprof", "--"]
    done = run(mpiexec(2, "job.py", "out.kprof") if way == "comm" else outside + mpiexec(2, "job.py"), tmp_path)
    assert done.returncode == 0, done.stdout + done.stderr
    profile = kp.load(tmp_path / "out.kprof")
    print(profile.text())
    assert (profile.summary()["ranks"], profile.warnings) == (2, [])
    for rank, launches in enumerate(LAUNCHES):
        assert profile.kernels(rank=rank)[["name", "timer"]].values.tolist() == [[f"spin_on_{rank}", "cupti"]]
        in_turn = only(profile.tree(rank=rank), path=("turn", f"spin_on_{rank}"), count=launches)
        assert in_turn.device_s == pytest.approx(launches * SPIN_S, rel=0.05)
        only(profile.allocations(rank=rank), label="held", space="cuda:0", bytes=8_000_000 * (rank + 1))
    first, second = (profile.events(rank=rank).query("kind == 'kernel'").tail(n) for rank, n in enumerate(LAUNCHES))
    assert 0 < second.start_s.min() - first.end_s.max() < 0.05, "the ranks' clocks are lined up"
