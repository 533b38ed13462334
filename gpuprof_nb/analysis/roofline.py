"""Declared flops and bytes against the ceilings of the device on which they ran."""

import numpy as np
import pandas as pd

from gpuprof_nb.analysis import kernels
from gpuprof_nb.analysis.correlate import Correlated
from gpuprof_nb.analysis.groups import NS, factorize, nearest, sum_by, sum_known
from gpuprof_nb.model.schema import SpanKind
from gpuprof_nb.model.table import NONE, lookup

CPU = "cpu"
_PRECISIONS = {"": "float64", "complex128": "float64", "complex64": "float32"}


def declared_work(events: Correlated) -> pd.DataFrame:
    """A row for each label with flops or bytes. Its time is that of the work that no inner declaration covers."""
    trace, spans = events.trace, events.trace.spans
    declares = (spans.flops > 0) | (spans.bytes > 0) & (spans.kind == SpanKind.KERNEL)
    rows = np.flatnonzero(declares)
    group, first = factorize(spans.kind[rows] == SpanKind.KERNEL, spans.label[rows], spans.dtype[rows])
    count, shown = len(first), rows[first]
    group_of_span = np.full(len(spans), NONE)
    group_of_span[rows] = group
    owner = lookup(group_of_span, nearest(spans.parent, declares), NONE)
    op_group = np.where(events.op_is_kernel, lookup(owner, events.op_span, NONE), NONE)
    outer = lookup(owner, spans.parent[rows], NONE)

    def own_ns(values: np.ndarray) -> np.ndarray:
        return np.asarray(sum_known(group, values, count) - sum_by(outer, np.nan_to_num(values), count))

    device_ns, event_ns = sum_by(op_group, events.op_ns, count), own_ns(spans.event_ns[rows])
    by_events = ~np.isnan(event_ns) & (not events.traced)
    host_ns = own_ns((spans.end_ns - spans.start_ns)[rows].astype(np.float64))
    gpu = np.full(count + 1, min(map(int, trace.info.device_names), default=0))
    gpu[op_group] = trace.operations.device
    on_gpu = (device_ns > 0) | by_events
    return pd.DataFrame(
        {
            "label": trace.texts[spans.label[shown]],
            "is_kernel": spans.kind[shown] == SpanKind.KERNEL,
            "device": [f"cuda:{number}" if used else CPU for number, used in zip(gpu[:-1], on_gpu, strict=True)],
            "precision": [_PRECISIONS.get(each, each) for each in trace.texts[spans.dtype[shown]]],
            "flops": sum_known(group, spans.flops[rows], count),
            "bytes": sum_known(group, np.where(spans.kind[rows] == SpanKind.KERNEL, spans.bytes[rows], np.nan), count),
            "time_s": np.select([device_ns > 0, by_events], [device_ns, event_ns], host_ns) * NS,
        }
    )


def roofline(events: Correlated) -> pd.DataFrame:
    """`share` is the least time that the ceilings allow, over the time taken."""
    table, ceilings = declared_work(events), events.trace.info.ceilings
    limits = [ceilings.get(device, {}) for device in table.device]
    peak = np.array([each.get(precision, np.nan) for each, precision in zip(limits, table.precision, strict=True)])
    compute_s, memory_s = table.flops / peak, table.bytes / np.array([each.get("bytes", np.nan) for each in limits])
    # With no ceiling for its precision, work that has flops may be limited by either.
    least_s = pd.Series(np.fmax(compute_s, memory_s)).where(compute_s.notna() | ~(table.flops > 0))
    time_s = table.time_s.where(table.time_s > 0)
    return table.assign(
        flops_per_s=table.flops / time_s,
        bytes_per_s=table.bytes / time_s,
        intensity=table.flops / table.bytes.where(table.bytes > 0),
        least_s=least_s,
        share=least_s / time_s,
        limit=np.select([least_s.isna(), least_s == compute_s], ["", "compute"], "memory"),
    ).sort_values("time_s", ascending=False, ignore_index=True)


def kernels_with_shares(events: Correlated) -> pd.DataFrame:
    table = kernels.kernels(events)
    if not events.trace.info.ceilings:
        return table
    declared = roofline(events)
    sums = declared[declared.is_kernel].groupby("label")[["least_s", "time_s"]].sum(min_count=1)
    return table.assign(roofline_share=table.name.map(sums.least_s / sums.time_s).astype(float))
