"""Two profiles side by side."""

from collections import Counter
from collections.abc import Hashable, Iterable, Iterator
from dataclasses import dataclass
from difflib import get_close_matches
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from gpuprof_nb.analysis import tables
from gpuprof_nb.analysis.advice import advice
from gpuprof_nb.analysis.correlate import Correlated
from gpuprof_nb.analysis.paths import depth_first, is_annotated
from gpuprof_nb.analysis.places import Places, without_cell_numbers, without_comment

COLUMNS = ("section", "name", "path", "metric", "a", "b", "change", "noise", "verdict")
_TOTALS = (
    *("wall_s", "device_busy_s", "kernel_s", "kernel_count", "transfer_s", "transfer_host_s", "wait_s"),
    *("h2d_bytes", "d2h_bytes"),
)
# What two runs of the same code commonly differ by: a share, and a floor in seconds.
_GPU_NOISE, _HOST_NOISE = (0.02, 5e-6), (0.05, 2e-4)
_PEAK_NOISE, _NOISE_PER_OPERATION_S = 0.001, 3e-7
_SIMILAR, _MOST_EDITED = 0.7, 200


@dataclass
class _Side:
    events: Correlated

    @cached_property
    def totals(self) -> dict[str, Any]:
        return tables.totals(self.events)

    @cached_property
    def lines(self) -> pd.DataFrame:
        return tables.table(self.events, "lines")

    @cached_property
    def texts(self) -> dict[tuple[str, int], tuple[str, int]]:
        """Each line's text without its comment, numbered where it repeats. Lines that cost nothing count too."""
        lines = self.lines
        known = {
            (file, line): text for file, own in Places(self.events.trace).files.items() for line, text in own.items()
        }
        known |= {(file, line): text for file, line, text in zip(lines.file, lines.line, lines.source, strict=True)}
        places = sorted(known)
        bare = (without_comment(known[file, line]) or f"{file.rpartition('/')[2]}:{line}" for file, line in places)
        return dict(zip(places, _numbered(bare), strict=True))

    @property
    def every_line(self) -> pd.DataFrame:
        """A line that no sample fell on is not gone."""
        costs = self.lines.set_index(["file", "line"]).select_dtypes("number")
        places = pd.MultiIndex.from_tuples(self.texts, names=["file", "line"])
        return (
            costs.reindex(places)
            .fillna(0)
            .where(np.broadcast_to(costs.notna().any(), (len(places), costs.shape[1])))
            .reset_index()
        )

    def tree(self, name: str) -> pd.DataFrame:
        table = tables.table(self.events, name)
        paths: list[Any] = list(map(without_cell_numbers, table.path))
        return table.assign(path=paths, name=[path[-1] for path in paths], key=_numbered(paths))

    def misses(self, other: "_Side", *components: str) -> bool:
        """Whether it could not have seen what these components showed the other."""
        own, theirs = self.events.trace, other.events.trace
        return any(theirs.measured(each) and not own.measured(each) for each in components)

    @property
    def sample_period_s(self) -> float:
        return 1e-4 if self.totals["wall_s"] < 0.5 else 1e-3


def compare(first: Correlated, second: Correlated) -> pd.DataFrame:
    """A row for each thing and metric. What only one profile has is 0 in the other, or NaN if that could not see it."""
    sides = a, b = _Side(first), _Side(second)
    period_s, renamed = max(a.sample_period_s, b.sample_period_s), _edited_lines(a, b)
    regions = [each.tree("regions") for each in sides]
    has_calls = not any(map(is_annotated, regions)) and all(each.events.trace.measured("lines") for each in sides)
    trees = [each.tree("calls") for each in sides] if has_calls else regions
    kernels = [_keyed(tables.table(each.events, "kernels"), "name") for each in sides]
    lines = [_by_line(each, each.every_line, renamed) for each in sides]
    transfers = [_transfers(each, renamed) for each in sides]
    gpu, memory = ("gpu_trace",), ("host_memory", "device_memory")

    def blind(both: list[pd.DataFrame], *components: str) -> list[bool]:
        """Another tool's file need not have such a table at all."""
        pairs = zip(sides, sides[::-1], both, strict=True)
        return [
            own.misses(other, *components) or bool(own.events.trace.info.origin and table.empty)
            for own, other, table in pairs
        ]

    totals, peaks = [pd.DataFrame([{**each.totals, "key": "", "name": ""}]) for each in sides], list(map(_peaks, sides))
    parts = [
        _rows("total", totals, blind(totals), _TOTALS),
        _depth_first(_rows("region", trees, blind(trees, *gpu), ("host_s", "device_s", "count"), period_s * has_calls)),
        _rows("kernel", kernels, blind(kernels, *gpu), ("total_s", "count")),
        _rows("line", lines, blind(lines, "lines"), ("host_s", "device_s", "kernels"), period_s),
        _rows("transfer", transfers, blind(transfers, *gpu), ("bytes", "count", "host_s", "device_s")),
        _rows("memory", peaks, blind(peaks, *memory), ("peak_bytes",)),
        _findings(
            [_keyed(advice(each.events), "rule") for each in sides],
            blind(transfers, *gpu, "lines"),
            blind(peaks, *memory),
        ),
    ]
    return pd.DataFrame([row for part in parts for row in part], columns=COLUMNS)


def _numbered(keys: Iterable[Any]) -> list[Any]:
    seen: Counter[Hashable] = Counter()
    numbered = []
    for key in keys:
        seen[key] += 1
        numbered.append((key, seen[key]))
    return numbered


def _edited_lines(a: _Side, b: _Side) -> dict[tuple[str, int], tuple[str, int]]:
    """For a line that was changed a little, and for what it became, one name that shows both."""
    old, new = ({each.texts[place] for place in zip(each.lines.file, each.lines.line, strict=True)} for each in (a, b))
    gone = sorted(old - set(b.texts.values()))[:_MOST_EDITED]
    came = {key[0]: key for key in sorted(new - set(a.texts.values()))[:_MOST_EDITED]}
    renamed = {}
    for key in gone:
        for text in get_close_matches(key[0], came, 1, _SIMILAR):
            renamed[key] = renamed[came.pop(text)] = f"{key[0]}  →  {text}", key[1]
    return renamed


def _keyed(table: pd.DataFrame, column: str) -> pd.DataFrame:
    return table.assign(name=table[column], key=_numbered(table[column]))


def _by_line(side: _Side, table: pd.DataFrame, renamed: dict[tuple[str, int], tuple[str, int]]) -> pd.DataFrame:
    texts = [side.texts.get(place, ("", 1)) for place in zip(table.file, table.line, strict=True)]
    keys: list[Any] = [renamed.get(each, each) for each in texts]
    return table.assign(key=keys, name=[text for text, _ in keys])


def _transfers(side: _Side, renamed: dict[tuple[str, int], tuple[str, int]]) -> pd.DataFrame:
    table = _by_line(side, tables.table(side.events, "copies"), renamed)
    names = [" ".join(filter(None, each)) for each in zip(table.direction, table.label, table["name"], strict=True)]
    return table.assign(name=names, key=_numbered(zip(names, table.key, strict=True)))


def _peaks(side: _Side) -> pd.DataFrame:
    return _keyed(pd.DataFrame(side.totals["peak_bytes"].items(), columns=["space", "peak_bytes"]), "space")


def _pairs(both: list[pd.DataFrame]) -> Iterator[tuple[dict[Any, Any], dict[Any, Any]]]:
    old, new = ({row["key"]: row for row in each.to_dict("records")} for each in both)
    return ((old.get(key, {}), new.get(key, {})) for key in {**old, **new})


def _rows(
    section: str, both: list[pd.DataFrame], blind: list[bool], metrics: Iterable[str], period_s: float = 0
) -> list[tuple[Any, ...]]:
    # A profile that measured none of a metric did not find it to be 0.
    absent = [
        {name: np.nan if is_blind or (len(each) and each[name].isna().all()) else 0.0 for name in metrics}
        for each, is_blind in zip(both, blind, strict=True)
    ]
    rows = []
    for old, new in _pairs(both):
        for metric in metrics:
            a, b = (float(row.get(metric, none[metric])) for row, none in zip((old, new), absent, strict=True))
            noise = _noise(metric, old, new, max(a, b), period_s)
            verdict = _verdict(metric, b - a, noise) if (old and new) or np.isnan(b - a) else "gone" if old else "new"
            shown = new or old
            rows.append((section, shown["name"], shown.get("path", ()), metric, a, b, b - a, noise, verdict))
    return [row for row in rows if (row[4] > 0 or row[5] > 0)]


def _noise(metric: str, old: dict[str, Any], new: dict[str, Any], larger: float, period_s: float) -> float:
    if not metric.endswith("_s"):
        return _PEAK_NOISE * larger if metric == "peak_bytes" else 0.0
    on_gpu = metric.startswith(("device", "kernel", "transfer_s")) or {old.get("timer"), new.get("timer")} == {"cupti"}
    share, floor_s = _GPU_NOISE if on_gpu else _HOST_NOISE
    spread = {"host_s": "host_stddev_s", "total_s": "stddev_s"}.get(metric, "")
    variance = np.nansum([row.get("count", 0) * row.get(spread, 0) ** 2 for row in (old, new)])
    variance += 0 if on_gpu else np.nan_to_num(larger) * period_s
    operations = np.nan_to_num(old.get("count", old.get("kernels", 0)))
    return float(np.nanmax([share * larger, floor_s, _NOISE_PER_OPERATION_S * operations, 2 * np.sqrt(variance)]))


def _verdict(metric: str, change: float, noise: float) -> str:
    if np.isnan(change):
        return "unmeasured"
    if abs(change) <= noise:
        return "noise" if change else "same"
    return (("slower", "faster") if metric.endswith("_s") else ("more", "less"))[change < 0]


def _depth_first(rows: list[tuple[Any, ...]]) -> list[tuple[Any, ...]]:
    """Paths that only the second has go under their parents."""
    place = depth_first(row[2] for row in rows)
    return sorted(rows, key=lambda row: place(row[2]))


def _findings(both: list[pd.DataFrame], blind: list[bool], blind_to_memory: list[bool]) -> Iterator[tuple[Any, ...]]:
    for old, new in _pairs(both):
        rule = (new or old)["name"]
        unseen = {"memory_growth": blind_to_memory, "out_of_memory": [False] * 2, "imbalance": [False] * 2}.get(
            rule, blind
        )
        a, b = (
            row.get("saving_s", np.nan if is_blind else 0.0) for row, is_blind in zip((old, new), unseen, strict=True)
        )
        verdict = "stays" if old and new else "unmeasured" if unseen[bool(old)] else "gone" if old else "new"
        yield "finding", rule, (), "saving_s", a, b, b - a, np.nan, verdict
