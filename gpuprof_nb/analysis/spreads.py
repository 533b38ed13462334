"""For each metric, its count, sum and spread by call path, as timemory reports them."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from gpuprof_nb.analysis import counters, tables
from gpuprof_nb.analysis.correlate import Correlated
from gpuprof_nb.analysis.groups import NS, depths, factorize, nearest, statistics, sum_by
from gpuprof_nb.analysis.tree import RegionPaths, region_tree
from gpuprof_nb.model.schema import BEFORE, NEVER, SpanKind
from gpuprof_nb.model.table import NONE, Floats, Ints, lookup
from gpuprof_nb.model.trace import Trace

_STATISTICS = ("total", "mean", "min", "max", "stddev")


@dataclass(frozen=True)
class Spread:
    metric: str  # a column's name, with its unit as the suffix
    table: pd.DataFrame  # label, depth, count, total, mean, min, max, stddev, self_share


def spreads(events: Correlated) -> list[Spread]:
    """Only the metrics and the rows that were measured."""
    if events.trace.totals:
        return [Spread("wall_s", _wall(tables.table(events, "regions")))]
    trace, paths = events.trace, RegionPaths.of(events, kokkos_style=True)
    found = [Spread("wall_s", _wall(region_tree(events, paths)))]
    if len(trace.operations):
        group = np.concatenate([paths.own_node, paths.leaf])
        device_ns = np.concatenate([_device_ns_by_span(events, paths), events.op_ns])
        found.append(Spread("device_s", _by_path(paths, group, device_ns.astype(np.float64) * NS)))
    for name, values in {"event_s": trace.spans.event_ns * NS, **counters.by_span(trace)}.items():
        found.append(Spread(name, _by_path(paths, paths.own_node, values, adds_up=not counters.is_peak(name))))
    blocks = trace.allocations
    made = _blocks(trace, "allocate", np.flatnonzero(blocks.start_ns != BEFORE))
    freed = _blocks(trace, "deallocate", np.flatnonzero(blocks.from_kokkos & (blocks.end_ns != NEVER)))
    found.append(Spread("alloc_bytes", pd.concat([made, freed]) if len(freed) else made))
    measured = [Spread(each.metric, each.table[each.table.total.notna()]) for each in found]
    return [each for each in measured if len(each.table)]


def _wall(tree: pd.DataFrame) -> pd.DataFrame:
    columns = {name: tree["host_s" if name == "total" else f"host_{name}_s"] for name in _STATISTICS}
    return tree[["label", "depth", "count"]].assign(**columns, self_share=tree.host_self_s / tree.host_s)


def _by_path(paths: RegionPaths, group: Ints, values: Floats, adds_up: bool = True) -> pd.DataFrame:
    nodes = paths.nodes
    columns = statistics(group, values, len(nodes), 1)
    total = columns["total"]
    own = total - sum_by(np.array(nodes.parent, int), np.nan_to_num(total), len(nodes))
    columns["self_share"] = np.clip(own / np.where(adds_up & (total > 0), total, np.nan), 0, 1)
    return nodes.table({"count": sum_by(group, ~np.isnan(values), len(nodes)), **columns}, total)


def _device_ns_by_span(events: Correlated, paths: RegionPaths) -> Floats:
    """With its children's. A section has none, as nothing nests in it."""
    spans = events.trace.spans
    holder = lookup(nearest(spans.parent, paths.own), events.op_span, NONE)
    total, depth = sum_by(holder, events.op_ns, len(spans)), np.where(paths.own, depths(spans.parent), 0)
    for level in range(int(depth.max(initial=0)), 0, -1):
        rows = np.flatnonzero(depth == level)
        np.add.at(total, spans.parent[rows], total[rows])
    return np.where(spans.kind == SpanKind.SECTION, np.nan, total)


def _blocks(trace: Trace, verb: str, rows: Ints) -> pd.DataFrame:
    blocks, texts = trace.allocations, trace.texts
    group, first = factorize(blocks.space[rows], blocks.label[rows])
    shown = rows[first]
    names = zip(blocks.from_kokkos[shown], texts[blocks.space[shown]], texts[blocks.label[shown]], strict=True)
    columns = {
        "label": [f"{'kokkos/' * int(kokkos)}{verb}/{space}/{label}".rstrip("/") for kokkos, space, label in names],
        "depth": 0,
        "count": sum_by(group, 1, len(first)),
        **statistics(group, blocks.bytes[rows], len(first), 1),
        "self_share": 1.0,
    }
    return pd.DataFrame(columns).sort_values("total", ascending=False)
