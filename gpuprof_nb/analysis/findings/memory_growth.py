"""A line whose allocations pile up as a loop goes on."""

from collections.abc import Iterator

import numpy as np

from gpuprof_nb.analysis import units
from gpuprof_nb.analysis.findings.evidence import Evidence, costliest
from gpuprof_nb.analysis.findings.finding import Finding
from gpuprof_nb.model.schema import BEFORE, NEVER

_FEWEST, _SMALLEST_BYTES = 10, 64e6
_FIX = {
    "torch": "Store `.detach()` or `.item()` of what you keep: a tensor holds its whole graph.",
    "": "Unless you need them all, keep only the last, or a reduction of each. A slice keeps its whole array alive.",
}


def find(seen: Evidence) -> Iterator[Finding]:
    blocks = seen.trace.allocations
    made = np.flatnonzero(blocks.start_ns != BEFORE)
    alive = made[blocks.end_ns[made] == NEVER]
    site = seen.sites(blocks.stack, blocks.span) if len(alive) >= _FEWEST else blocks.stack
    for _, at in costliest(site[alive].astype(np.int64) << 32 | blocks.space[alive], blocks.bytes[alive], _FEWEST):
        rows = alive[at]
        size, own = float(blocks.bytes[rows].sum()), site[rows[0]]
        # A line that does nothing but make arrays, as a list of inputs is made, means to keep them.
        others_ns = np.concatenate(
            [
                blocks.start_ns[made][(site[made] != own) | (blocks.end_ns[made] != NEVER)],
                seen.steps.start_ns[seen.site != own],
            ]
        )
        rounds = np.count_nonzero(np.diff(np.searchsorted(np.sort(others_ns), blocks.start_ns[rows])))
        if size >= _SMALLEST_BYTES and rounds >= _FEWEST - 1:
            place = seen.place(own)
            message = (
                f"{place.title} leaves {units.size(size / len(rows))} more alive in "
                f"{seen.trace.strings[blocks.space[rows[0]]]} each time round: {len(rows):,} blocks, "
                f"{units.size(size)} by the end."
            )
            yield Finding("memory_growth", place, message, seen.advice(_FIX, place))
