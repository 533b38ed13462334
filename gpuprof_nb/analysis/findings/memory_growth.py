"""A line whose allocations pile up as a loop goes on."""

import re
from collections.abc import Iterator

import numpy as np

from gpuprof_nb.analysis import units
from gpuprof_nb.analysis.findings.evidence import Evidence, costliest
from gpuprof_nb.analysis.findings.finding import Finding
from gpuprof_nb.model.schema import BEFORE, NEVER
from gpuprof_nb.model.table import NONE, Ints

_FEWEST, _SMALLEST_BYTES = 10, 64e6
_FIX = {
    "torch": "Store `.detach()` or `.item()` of what you keep: a tensor holds its whole graph.",
    "": "Unless you need them all, keep only the last, or a reduction of each. A slice keeps its whole array alive.",
}


def find(seen: Evidence) -> Iterator[Finding]:
    blocks = seen.trace.allocations
    alive = np.flatnonzero((blocks.start_ns != BEFORE) & (blocks.end_ns == NEVER))
    site = seen.sites(blocks.stack[alive], blocks.span[alive]).astype(np.int64)
    for _, at in costliest(site << 32 | blocks.space[alive], blocks.bytes[alive], _FEWEST):
        rows = alive[at]
        size, own = float(blocks.bytes[rows].sum()), site[at[0]]
        place = seen.place(own)
        if (
            size >= _SMALLEST_BYTES
            and not _in_comprehension(seen, blocks.stack[rows[:1]])
            and _goes_on(seen, own, rows)
        ):
            message = (
                f"{place.title} leaves {units.size(size / len(rows))} more alive in "
                f"{seen.trace.strings[blocks.space[rows[0]]]} each time round: {len(rows):,} blocks, "
                f"{units.size(size)} by the end."
            )
            yield Finding("memory_growth", place, message, seen.advice(_FIX, place))


def _in_comprehension(seen: Evidence, stack: Ints) -> bool:
    """It makes a list that is wanted."""
    stacks, frame = seen.trace.stacks, seen.events.user_frame(stack)
    while frame[0] != NONE:
        if re.search(
            r"[\[({].*\bfor\b", seen.places.statement(seen.trace.strings[stacks.file[frame[0]]], stacks.line[frame[0]])
        ):
            return True
        frame = seen.events.user_frame(stacks.caller[frame])
    return False


def _goes_on(seen: Evidence, site: int, rows: Ints) -> bool:
    """On the GPU, loading a model has no kernels in between, and filling a cache ends after the first round."""
    steps, made_at = seen.steps, seen.steps.at(seen.trace.allocations.start_ns[rows])
    if not (seen.site[:-1] == site).any():
        return True
    kernels = np.cumsum(steps.having(seen.events.op_is_kernel))
    own = kernels[seen.site == site]
    return len(np.unique(kernels[made_at])) >= _FEWEST - 1 and bool(np.ptp(kernels[made_at]) >= np.ptp(own) / 2)
