"""The user's code, with what each line cost."""

import re
from collections.abc import Callable, Iterable
from functools import partial

import numpy as np
import pandas as pd

from gpuprof_nb.analysis import tables, units
from gpuprof_nb.analysis.correlate import Correlated
from gpuprof_nb.analysis.groups import NS
from gpuprof_nb.analysis.places import Places
from gpuprof_nb.views.listing import Column, Listing, column_of, left_out

MOST_LINES = 60
_LONGEST_FUNCTION = 25
_NOTABLE_SHARE = 0.02
# A few bytes must not get a full bar just because no line has more.
_FULL_BAR_BYTES = 1e6
_DEFINITION = re.compile(r"\s*(async\s+)?def\s")
_MEASURES = [
    ("GPU", "device_s", units.duration, "gpu"),
    ("Events", "event_s", units.duration, "gpu"),
    ("Host", "host_s", units.duration, "host"),
    ("Waiting", "wait_s", units.duration, "wait"),
    ("Kernels", "kernels", units.whole, ""),
    ("Copied", "copied", units.size, "transfer"),
    ("Allocated", "alloc_bytes", units.size, "memory"),
]


def source_listings(events: Correlated, places: Places) -> list[Listing]:
    """The profiled code first, then the user's other files."""
    main_file, table = events.trace.info.main_file, tables.table(events, "lines")
    table["copied"] = table.h2d_bytes + table.d2h_bytes
    longest = float(np.nanmax([0, *table[["device_s", "event_s", "host_s"]].to_numpy().flat]))
    tops = {name: longest if name.endswith("_s") else table[name].max() for _, name, _, _ in _MEASURES}
    tops |= {name: max(tops[name], _FULL_BAR_BYTES) for name in ("copied", "alloc_bytes")}
    table["weight"] = sum(np.nan_to_num(table[name] / top) for name, top in tops.items() if top > 0)
    # A line that waits is not the one to change: the line that launched the work is.
    table["own_s"] = np.fmax(table.device_s.fillna(table.event_s), table.host_s - table.wait_s.fillna(0))
    kept = table.nlargest(MOST_LINES, "weight")
    files = set(kept.file)
    if files and any(places.files.get(main_file, {}).values()):
        files.add(main_file)
    with_calls, listings = _with_calls(events, table), []
    for file in sorted(files, key=lambda name: (name != main_file, name)):
        text, costs = places.files.get(file, {}), kept[kept.file == file].set_index("line")
        whole = file == main_file and len(text) <= MOST_LINES
        numbers = sorted({*costs.index, *(text if whole else _functions_around(costs.index, text))})
        costs = costs.reindex(numbers)
        asides = [with_calls.get((file, each), "") for each in numbers]
        columns = [
            Column("Line", list(map(str, numbers))),
            Column("", [text.get(each, "") for each in numbers], numeric=False, asides=asides, is_code=True),
        ]
        for title, name, show, tone in _MEASURES:
            if (kept[name] > 0).any():  # in any file, so that the files' columns line up
                caveat = "sampled" if name == "host_s" and events.trace.is_sampled else ""
                columns.append(column_of(title, costs[name], partial(_unless_nothing, show), tone, tops[name], caveat))
        note = left_out(int((table.file == file).sum() - costs.weight.count()), "lines", "lines()")
        hottest = np.flatnonzero((costs.own_s == kept.own_s.max()) & (costs.own_s > 0)).tolist()
        listings.append(Listing(file, columns, note, is_source=True, hottest=hottest[0] if hottest else None))
    return listings


def _with_calls(events: Correlated, own: pd.DataFrame) -> dict[tuple[str, int], str]:
    """A line that calls the user's functions would look cheap, as their lines are charged for the work."""
    table = tables.table(events, "inclusive_lines").merge(own, "left", ["file", "line"], suffixes=("", "_own"))
    in_calls = np.fmax(table.host_s - table.host_s_own.fillna(0), table.device_s - table.device_s_own.fillna(0))
    shown = table[in_calls > _NOTABLE_SHARE * events.trace.info.wall_ns * NS]
    remarks = {}
    for file, line, gpu_s, host_s in zip(shown.file, shown.line, shown.device_s, shown.host_s, strict=True):
        on_gpu = f"{units.duration(gpu_s)} GPU, " if gpu_s > 0 else ""
        remarks[file, line] = f"with its calls: {on_gpu}{units.duration(host_s)} host"
    return remarks


def _unless_nothing(show: Callable[[float], str], value: float) -> str:
    return show(value) if value > 0 else ""


def _functions_around(numbers: Iterable[int], text: dict[int, str]) -> set[int]:
    """For each line, the `def` that holds it, and the lines between if they are few."""
    found: set[int] = set()
    for number in numbers:
        indent, above = _indent(text.get(number, "")), number - 1
        while indent and above in text:
            if text[above].strip() and _indent(text[above]) < indent:
                if _DEFINITION.match(text[above]):
                    found.update(range(above, number) if number - above <= _LONGEST_FUNCTION else [above])
                    break
                indent = _indent(text[above])
            above -= 1
    return found


def _indent(line: str) -> int:
    return len(line) - len(line.lstrip())
