"""A command's processes as one trace: as ranks if a launcher started them, and else as more threads."""

import os
from collections.abc import Sequence
from dataclasses import replace

from gpuprof_nb.analysis import merging
from gpuprof_nb.model.combine import combine
from gpuprof_nb.model.trace import RunInfo, Trace
from gpuprof_nb.record.ranks import launcher

_NO_SPOOL = "left no spool, as when a rank is killed early or runs on a machine that does not share TMPDIR"


def as_threads(traces: Sequence[Trace], epoch_ns: int, wall_ns: int | None = None) -> Trace:
    """Time 0 is `epoch_ns`. The first trace is the main process's."""
    infos = [each.info for each in traces] or [RunInfo(components=["wall_clock"], epoch_ns=epoch_ns)]
    starts_ns = [max(each.epoch_ns - epoch_ns, 0) for each in infos]
    info = merging.joined_info(infos, starts_ns)
    trace = combine(traces, info, starts_ns[: len(traces)])
    users_files = trace.stacks.file[trace.stacks.is_users]
    info = replace(info, main_file=trace.strings[users_files[0]] if len(users_files) else "")
    return replace(trace, info=info if wall_ns is None else replace(info, body_ns=wall_ns, wall_ns=wall_ns))


def as_ranks(traces: Sequence[Trace]) -> Trace | None:
    """None if the command launched no ranks. We may ourselves be a rank, or a batch script, and hand that down."""
    ours = launcher.place(os.environ)
    ranks = max((each.info.place[1] for each in traces if each.info.place not in ([], ours)), default=0)
    if ranks < 2:
        return None
    by_rank: dict[int, list[Trace]] = {}
    for trace in sorted(traces, key=lambda each: each.info.epoch_ns):
        if (place := trace.info.place) and (place != ours or place[1] == ranks):
            by_rank.setdefault(place[0], []).append(trace)
    warnings = merging.absence(set(range(ranks)) - set(by_rank), _NO_SPOOL)
    if others := len(traces) - sum(map(len, by_rank.values())):
        warnings.append(f"Processes that belong to no rank, such as a launcher's, are left out: {others:,}.")
    joined = {rank: as_threads(own, own[0].info.epoch_ns) for rank, own in by_rank.items()}
    return merging.merge(joined, None, ranks, warnings)
