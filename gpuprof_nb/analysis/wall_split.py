"""Wall time, split by what the GPU was doing."""

from dataclasses import dataclass

import numpy as np

from gpuprof_nb.analysis.groups import NS
from gpuprof_nb.analysis.intervals import Coverage
from gpuprof_nb.analysis.waits import is_transfer
from gpuprof_nb.model.schema import OperationKind
from gpuprof_nb.model.table import Bools
from gpuprof_nb.model.trace import Trace


@dataclass(frozen=True)
class WallSplit:
    """The parts add up to the wall time: a moment with two kinds of work counts for the first."""

    kernel_s: float
    transfer_s: float
    other_s: float  # memsets, and copies that stay on the GPUs
    idle_s: float


def wall_split(trace: Trace) -> WallSplit:
    ran, wall_ns = trace.operations, trace.info.wall_ns
    start, end = np.clip(ran.start_ns, 0, wall_ns), np.clip(ran.end_ns, 0, wall_ns)

    def union_ns(chosen: Bools) -> int:
        return Coverage(start[chosen], end[chosen]).total

    is_kernel = ran.kind == OperationKind.KERNEL
    kernels, with_transfers = union_ns(is_kernel), union_ns(is_kernel | is_transfer(ran))
    busy = Coverage(start, end).total
    return WallSplit(kernels * NS, (with_transfers - kernels) * NS, (busy - with_transfers) * NS, (wall_ns - busy) * NS)
