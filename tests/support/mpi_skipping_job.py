"""Run on three ranks by tests/peers/test_mpi.py: each way that profiles travel, with ranks that are late or absent."""

import json
import os
import time
from itertools import permutations
from pathlib import Path

import numpy as np
from mpi4py import MPI

import gpuprof_nb as kp
from gpuprof_nb.record.ranks.wires import Partitioned

world = MPI.COMM_WORLD
rank, seen = world.rank, {}


def block(name, comm, label="work", absent=None, late_s=0.0, timeouts_s=(30, 30)):
    """`timeouts_s` are rank 0's and the others'. Only one that is meant to pass is short."""
    kp.settings.rank_timeout = timeouts_s[comm.rank > 0]
    if comm.rank != absent:
        with kp.profile(comm=comm, components="minimal") as p, kp.region(label):
            time.sleep(late_s * (comm.rank == 0))
        counts = p.tree(reduce="sum")[["label", "count"]].values.tolist()
        if comm.rank == 0:
            seen[name] = {"counts": dict(counts), "warnings": p.warnings}
    world.Barrier()


def still_works(comm):
    total, request = np.ones(1), comm.irecv()
    comm.Iallreduce(MPI.IN_PLACE, total).Wait()
    comm.Dup().Free()
    comm.send("the user's", (comm.rank + 1) % 3)
    assert (total[0], request.wait()) == (3, "the user's")


# Blocks are counted for each order of the ranks, so each order here has a first block of its own.
orders = (world.Split(0, each[rank]) for each in list(permutations(range(3)))[1:])
for way in ("partitioned", "files", "duplicate"):
    if way != "partitioned":  # as if this were Open MPI, on one machine and on several
        Partitioned.works_with = lambda mpi: False
        os.environ.update(OMPI_COMM_WORLD_SIZE="3", OMPI_COMM_WORLD_LOCAL_SIZE="3" if way == "files" else "1")
        os.environ["PMIX_NAMESPACE"] = way
    block(f"{way}: all", world)
    block(f"{way}: rank 0 is late", world, late_s=0.6, timeouts_s=(30, 0.3))
    if way != "duplicate":
        comm = next(orders)
        block(f"{way}: rank 2 skips", comm, absent=2, timeouts_s=(1.5, 30))
        still_works(comm)
    if way == "partitioned":
        comm = next(orders)
        block("rank 0 skips", comm, "first", absent=0, timeouts_s=(30, 0.1))
        still_works(comm)
        block("after rank 0 skipped", comm, "second", timeouts_s=(30, 0.1))
Path(f"seen-{rank}.json").write_text(json.dumps(seen))
