"""One rank has more work than the others, which wait for it."""

from collections.abc import Iterator

import numpy as np
import pandas as pd

from gpuprof_nb.analysis import units
from gpuprof_nb.analysis.findings.finding import Finding, Place
from gpuprof_nb.analysis.findings.stated import Stated
from gpuprof_nb.analysis.rank_times import RankTimes, rank_times
from gpuprof_nb.model.table import Floats
from gpuprof_nb.model.trace import Trace

_LEAST_RATIO, _LEAST_S = 1.2, 5e-3
# A region inside another, or a line, is named if it explains this much.
_MOST_OF_IT = 0.7
_FIX = (
    "Give each rank an equal share of this work: partition by cost and not by count, or hand out smaller pieces as "
    "ranks fall idle. If the shares are equal, see whether rank {} shares its cores or its GPU."
)


def from_totals(stated: Stated) -> Iterator[Finding]:
    times = rank_times(stated.trace) if stated.rank is None else None
    if times is None:
        return
    work_s, depth = np.vstack([times.busy_s, times.work_s]), np.append(-1, times.paths.depth)
    slow, others = work_s.argmax(axis=1), len(times.ranks) - 1
    usual_s = (work_s.sum(axis=1) - work_s.max(axis=1)) / others
    waits_s = np.where(work_s.max(axis=1) >= _LEAST_RATIO * usual_s, _waits(times, work_s, usual_s), 0)
    if waits_s.max() < _LEAST_S:
        return
    explains = (waits_s >= _MOST_OF_IT * waits_s.max()) & (slow == slow[waits_s.argmax()])
    row = int(np.lexsort((waits_s, np.where(explains, depth, -2)))[-1])
    rank, wait_s, most_s = int(times.ranks[slow[row]]), float(waits_s[row]), float(work_s[row].max())

    where = f"in {' > '.join(times.paths.path[row - 1])}" if row else "in all"
    usual = f"the other{'s average' if others > 1 else ' takes'} {units.duration(usual_s[row])}"
    ratio = f" ({most_s / usual_s[row]:,.1f} times as long)" if usual_s[row] else ""
    message = f"Rank {rank} works for {units.duration(most_s)} {where}, and {usual}{ratio}. "
    message += f"{'Each of them' if others > 1 else 'It'} waits about {units.duration(wait_s)} for rank {rank}."
    saving_s = wait_s * others / (others + 1) * _left_after_own_fixes(stated.trace, rank, times.wall_s[slow[row]])
    place = _line(stated.trace, rank, others, wait_s)
    yield Finding("imbalance", place, message, _FIX.format(rank), wait_s, saving_s=saving_s)


def _waits(times: RankTimes, work_s: Floats, usual_s: Floats) -> Floats:
    """For each row, no more than the others were seen idle: ranks with different jobs may all be busy."""
    excess_s = work_s.max(axis=1) - usual_s
    idle_s = (times.busy_s if times.runs_tasks else times.wall_s).max() - times.busy_s
    others_idle_s = (idle_s.sum() - idle_s[work_s.argmax(axis=1)]) / (len(idle_s) - 1)
    # A program that calls MPI itself waits unseen, and its ranks end together. There, what they all do is compared.
    is_unseen = not (
        times.runs_tasks or times.waiting_s.any() or times.wall_s.max() > _LEAST_RATIO * times.wall_s.min()
    )
    return np.asarray(np.where(is_unseen & work_s.all(axis=1), excess_s, np.minimum(excess_s, others_idle_s)))


def _left_after_own_fixes(trace: Trace, rank: int, wall_s: float) -> float:
    """The share of the slow rank's time that its other findings do not save already."""
    own = trace.totals.get("findings", pd.DataFrame())
    return max(1 - float(own.saving_s[own["rank"] == rank].sum()) / wall_s, 0) if "saving_s" in own and wall_s else 1


def _line(trace: Trace, rank: int, others: int, wait_s: float) -> Place:
    lines = trace.totals.get("lines", pd.DataFrame())
    if len(lines) and {"host_s", "wait_s", "device_s"} <= set(lines):
        own_s = pd.Series(np.fmax(lines.host_s - lines.wait_s.fillna(0), lines.device_s))
        excess_s = own_s.where(lines["rank"] == rank, -own_s / others).groupby([lines.file, lines.line]).sum()
        if excess_s.max() >= _MOST_OF_IT * wait_s:
            file, line = excess_s.index[int(excess_s.argmax())]
            return Place(f"line {line}", file, line)
    return Place(f"rank {rank}")
