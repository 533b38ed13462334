"""The report in timemory's style: a table for each metric."""

import math
from dataclasses import dataclass

from gpuprof_nb.analysis.correlate import Correlated
from gpuprof_nb.analysis.spreads import Spread, spreads
from gpuprof_nb.views.units import DASH
from gpuprof_nb.views.wording import printable

_TITLES = ("LABEL", "COUNT", "DEPTH", "METRIC", "UNITS", "SUM", "MEAN", "MIN", "MAX", "STDDEV", "% SELF")
_SECONDS_IN = {"sec": 1, "msec": 1e-3, "usec": 1e-6, "nsec": 1e-9}
_BYTES_IN = {"b": 1, "kb": 1e3, "mb": 1e6, "gb": 1e9, "kib": 2**10, "mib": 2**20, "gib": 2**30}
_MEMORY_DIGITS = 3
_HEADINGS = {
    "wall_s": "Wall time on the host",
    "device_s": "Time on the GPU, by CUPTI",
    "event_s": "Stream time between CUDA events, idle gaps included",
    "cpu_s": "CPU time of the process, user and system",
    "peak_rss_bytes": "Rise in resident memory, partly sampled",
    "gpu_energy_j": "Energy of the whole device, sampled",
    "alloc_bytes": "Allocations",
}


@dataclass(frozen=True)
class Units:
    timing_units: str
    timing_precision: int
    memory_units: str


def timemory_report(events: Correlated, units: Units) -> str:
    warnings = [f"Warning: {printable(each)}" for each in events.trace.info.warnings]
    tables = [_table(each, units) for each in spreads(events)]
    return "\n\n".join([*warnings, *tables] if tables else [*warnings, "No region, kernel or allocation was recorded."])


def _table(spread: Spread, units: Units) -> str:
    stem, _, suffix = spread.metric.rpartition("_")
    metric, unit, size, digits = {
        "s": (stem, units.timing_units, _SECONDS_IN[units.timing_units], units.timing_precision),
        "bytes": (stem, units.memory_units, _BYTES_IN[units.memory_units], _MEMORY_DIGITS),
        "j": (stem, "J", 1, _MEMORY_DIGITS),
    }.get(suffix if stem else "", (spread.metric, "", 1, _MEMORY_DIGITS))
    rows = [
        (
            f"{'  ' * (depth - 1) + '|_' if depth else ''}{printable(label)}",
            f"{count:.0f}",
            str(depth),
            printable(metric),
            unit,
            *(_number(each / size, digits) for each in values),
            _number(100 * self_share, 1),
        )
        for label, depth, count, self_share, *values in spread.table[
            ["label", "depth", "count", "self_share", "total", "mean", "min", "max", "stddev"]
        ].itertuples(index=False)
    ]
    widths = [max(map(len, column)) for column in zip(_TITLES, *rows, strict=True)]

    def line(cells: tuple[str, ...]) -> str:
        label, *others = zip(cells, widths, strict=True)
        return "| " + " | ".join([label[0].ljust(label[1]), *(cell.rjust(width) for cell, width in others)]) + " |"

    rule = "|" + "|".join("-" * (width + 2) for width in widths) + "|"
    heading = _HEADINGS.get(spread.metric, printable(metric).replace("_", " ").capitalize())
    return "\n".join([heading, rule, line(_TITLES), rule, *map(line, rows), rule])


def _number(value: float, digits: int) -> str:
    return DASH if math.isnan(value) else f"{value:.{digits}f}"
