"""Arithmetic on sets of time intervals that may overlap."""

import numpy as np
import pandas as pd

from gpuprof_nb.model.table import Bools, Floats, Ints, lookup


class Coverage:
    """The union of some intervals."""

    def __init__(self, start: Ints, end: Ints) -> None:
        if (start[1:] < start[:-1]).any():
            order = np.argsort(start, kind="stable")
            start, end = start[order], end[order]
        reach = np.maximum.accumulate(end)
        opens = np.append(True, start[1:] > reach[:-1])[: len(start)]
        self.start: Ints = start[opens]
        self.end: Ints = reach[np.roll(opens, -1)]
        self._covered = np.cumsum(self.end - self.start)

    @property
    def total(self) -> int:
        return int(self._covered[-1]) if len(self._covered) else 0

    def within(self, start: Ints, end: Ints) -> Ints:
        """How much of each interval is covered."""
        return np.asarray(np.maximum(self._before(end) - self._before(start), 0))

    def covers(self, time: Ints) -> Bools:
        last = np.searchsorted(self.start, time, side="right") - 1
        return (last >= 0) & (time < lookup(self.end, last, 0))

    def _before(self, time: Ints) -> Ints:
        last = np.searchsorted(self.start, time, side="right") - 1
        still_to_come = np.maximum(lookup(self.end, last, 0) - time, 0)
        return np.where(last >= 0, lookup(self._covered, last, 0) - still_to_come, 0)


def union_by_group(group: Ints, start: Ints, end: Ints, groups: int) -> Floats:
    """The length of the union of each group's intervals."""
    order = np.lexsort((start, group))
    group, start, end = group[order], start[order], end[order]
    reach = pd.Series(end).groupby(group).cummax().to_numpy()
    continues = np.append(False, group[1:] == group[:-1])[: len(group)]
    new_from = np.where(continues, np.maximum(start, np.roll(reach, 1)), start)
    return np.bincount(group, np.maximum(end - new_from, 0), groups).astype(np.float64)
