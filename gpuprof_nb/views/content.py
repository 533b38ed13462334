"""What a report says, as plain text in rows. The text and HTML reports lay it out."""

import math
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd

from gpuprof_nb.analysis import copies, kernels, lines, summary, tree
from gpuprof_nb.analysis.correlate import Correlated
from gpuprof_nb.views import units

MOST_ROWS = 20
MOST_LINES = 60


@dataclass(frozen=True)
class Column:
    title: str
    cells: list[str]
    numeric: bool = True
    heat: list[float] | None = None  # each cell's share of its bar, from 0 to 1
    tone: str = ""  # which colour its bars have
    hints: list[str] | None = None


@dataclass(frozen=True)
class Listing:
    title: str
    columns: list[Column]
    note: str = ""
    is_source: bool = False

    @property
    def rows(self) -> range:
        return range(len(self.columns[0].cells))


@dataclass(frozen=True)
class Content:
    title: str
    totals: dict[str, Any]
    facts: list[tuple[str, str]]
    warnings: list[str]
    regions: pd.DataFrame
    sources: list[Listing] = field(default_factory=list)
    listings: list[Listing] = field(default_factory=list)


def content(events: Correlated) -> Content:
    info, totals = events.trace.info, summary.summary(events)
    kernel_table, regions = kernels.kernels(events), tree.region_tree(events)
    listings = [
        _regions(regions),
        _kernels(kernel_table),
        _copies(copies.copies(events), info.main_file),
        _memory(totals),
    ]
    return Content(
        info.name,
        totals,
        _facts(events, totals, kernel_table),
        info.warnings,
        regions,
        _sources(events),
        [each for each in listings if each.rows],
    )


def _facts(events: Correlated, totals: dict[str, Any], kernel_table: pd.DataFrame) -> list[tuple[str, str]]:
    info, time = events.trace.info, units.duration
    facts = [("Wall time", time(totals["wall_s"]))]
    if totals["device_busy_s"] > 0:
        busy = f"{time(totals['device_busy_s'])} ({units.share(totals['device_busy_s'], totals['wall_s'])})"
        facts += [("GPU busy", busy), ("Kernels", f"{time(totals['kernel_s'])} in {totals['kernel_count']:,}")]
        if totals["transfer_s"]:
            moved = f"{units.size(totals['h2d_bytes'])} up, {units.size(totals['d2h_bytes'])} down"
            cost = f"{time(totals['transfer_s'])} on the GPU, about {time(totals['transfer_host_s'])} on the host (sampled)"
            facts.append(("Transfers", f"{moved}; {cost}"))
        facts.append(("Waiting for the GPU", f"{time(totals['wait_s'])}, and {time(totals['drain_s'])} at the end"))
    if info.device_names:
        facts.append(("Device", ", ".join(dict.fromkeys(info.device_names.values()))))
    if events.traced:
        timers = "CUPTI for the GPU" + ("" if len(events.trace.operations) else ", which was given no work")
    elif not np.isnan(events.trace.spans.event_ns).all():
        timers = "CUDA events, which count idle gaps too; single kernels and copies need gpu_trace"
    else:
        timers = "the host's clock alone; no GPU was measured"
    if events.traced and (kernel_table.timer == "host").any():
        timers += "; the host's clock for kernels that launched nothing"
    sampled = "; host time by line is sampled" if events.trace.measured("lines") else ""
    return [*facts, ("Timed by", timers + sampled)]


def _measure(title: str, values: Any, show: Callable[[float], str], tone: str = "", top: float = 0) -> list[Column]:
    """A column of numbers, or none if it has nothing to say."""
    numbers = np.asarray(values, np.float64)
    if not (numbers > 0).any():
        return []
    heat = np.nan_to_num(numbers / max(top, np.nanmax(numbers))).tolist() if tone else None
    return [Column(title, [show(each) for each in numbers.tolist()], heat=heat, tone=tone)]


def _left_out(count: int, what: str, method: str) -> str:
    return f"{count:,} smaller {what} not shown: see {method}." if count > 0 else ""


def _sources(events: Correlated) -> list[Listing]:
    """The profiled code first, then the user's other files."""
    trace, table = events.trace, lines.lines(events)
    table["copied"] = table.h2d_bytes + table.d2h_bytes
    measures = [
        ("GPU", "device_s", units.duration, "gpu"),
        ("Events", "event_s", units.duration, "gpu"),
        ("Host", "host_s", units.duration, "host"),
        ("Waiting", "wait_s", units.duration, "wait"),
        ("Kernels", "kernels", units.whole, ""),
        ("Copied", "copied", units.size, "transfer"),
        ("Allocated", "alloc_bytes", units.size, "memory"),
    ]
    longest = float(np.nanmax([0, *table[["device_s", "event_s", "host_s"]].to_numpy().flat]))
    tops = {name: longest if name.endswith("_s") else table[name].max() for _, name, _, _ in measures}
    table["weight"] = sum(np.nan_to_num(table[name] / top) for name, top in tops.items() if top > 0)
    kept = table.nlargest(MOST_LINES, "weight")
    listings = []
    for file in sorted(set(kept.file), key=lambda name: (name != trace.info.main_file, name)):
        own = trace.texts[trace.sources.file] == file
        text = dict(zip(trace.sources.line[own].tolist(), trace.texts[trace.sources.source[own]], strict=True))
        costs = kept[kept.file == file].set_index("line")
        whole = file == trace.info.main_file and len(text) <= MOST_LINES
        numbers = sorted({*costs.index, *(text if whole else ())})
        costs = costs.reindex(numbers)
        columns = [
            Column("Line", list(map(str, numbers))),
            Column("", [text.get(each, "") for each in numbers], numeric=False),
        ]
        for title, name, show, tone in measures:
            columns += _measure(
                title, costs[name], lambda value, show=show: show(value) if value > 0 else "", tone, tops[name]
            )  # type: ignore[misc]
        note = _left_out(int((table.file == file).sum() - costs.weight.count()), "lines", "lines()")
        listings.append(Listing(file, columns, note, is_source=True))
    return listings


def _regions(table: pd.DataFrame) -> Listing:
    """Only where there are annotations: else the tree repeats the tables of kernels and copies."""
    if table.kind.isin(["kernel", "copy"]).all() and not table.depth.any():
        table = table[:0]
    weight = np.fmax(table.host_s, table.device_s).fillna(0)
    # A parent is never left out before its children.
    paths = {path[:end] for path in table.path[weight.nlargest(2 * MOST_ROWS).index] for end in range(1, len(path) + 1)}
    shown = table[table.path.map(paths.__contains__).astype(bool)]
    top = float(weight.max()) if len(table) else 0
    columns = [
        Column(
            "Region",
            ["  " * depth + label for depth, label in zip(shown.depth, shown.label, strict=True)],
            numeric=False,
        ),
        *_measure("Count", shown["count"], units.whole),
        *_measure("GPU", shown.device_s, units.duration, "gpu", top),
        *_measure("Events", shown.event_s, units.duration),
        *_measure("Host", shown.host_s, units.duration, "host", top),
        *_measure("Host, self", shown.host_self_s, units.duration),
    ]
    return Listing("Regions", columns, _left_out(len(table) - len(shown), "rows", "tree()"))


def _kernels(table: pd.DataFrame) -> Listing:
    shown = table.head(MOST_ROWS)
    columns = [
        Column("Kernel", shown.name.tolist(), numeric=False, hints=shown.full_name.tolist()),
        *_measure("Count", shown["count"], units.whole),
        *_measure("Total", shown.total_s, units.duration, "gpu"),
        *_measure("Mean", shown.mean_s, units.duration),
        *_measure("Min", shown.min_s, units.duration),
        *_measure("Max", shown.max_s, units.duration),
        Column("Timer", shown.timer.tolist(), numeric=False),
    ]
    return Listing("Kernels", columns, _left_out(len(table) - len(shown), "kernels", "kernels()"))


def _copies(table: pd.DataFrame, main_file: str) -> Listing:
    shown = table.head(MOST_ROWS)
    places = [
        units.DASH
        if math.isnan(line)
        else f"line {line:.0f}"
        if file == main_file
        else f"{file.rpartition('/')[2]}:{line:.0f}"
        for file, line in zip(shown.file, shown.line, strict=True)
    ]
    kinds = [
        direction + (", pinned" if pinned else "")
        for direction, pinned in zip(shown.direction, shown.pinned, strict=True)
    ]
    took = shown.device_s.fillna(shown.host_s)
    columns = [
        Column("Copy", kinds, numeric=False),
        Column("Where", places, numeric=False),
        *([Column("Label", shown.label.tolist(), numeric=False)] if (shown.label != "").any() else []),
        *_measure("Count", shown["count"], units.whole),
        *_measure("Bytes", shown.bytes, units.size, "transfer"),
        *_measure("GPU", shown.device_s, units.duration),
        *_measure("Host", shown.host_s, units.duration),
        *_measure("Waiting", shown.wait_s, units.duration),
        Column("Rate", [units.rate(*each) for each in zip(shown.bytes, took, strict=True)]),
    ]
    return Listing("Copies", columns, _left_out(len(table) - len(shown), "rows", "copies()"))


def _memory(totals: dict[str, Any]) -> Listing:
    spaces = [space for space, reserved in totals["reserved_bytes"].items() if reserved]
    titles = {"start_bytes": "At start", "peak_bytes": "Peak", "end_bytes": "At end", "reserved_bytes": "Most reserved"}
    columns = [Column(title, [units.size(totals[key][space]) for space in spaces]) for key, title in titles.items()]
    return Listing("Memory", [Column("Space", spaces, numeric=False), *columns])
