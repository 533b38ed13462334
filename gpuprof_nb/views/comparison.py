"""Two profiles side by side: green where the second takes less, red where it takes more."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd

from gpuprof_nb.analysis import units
from gpuprof_nb.analysis.paths import with_ancestors
from gpuprof_nb.model.trace import RunInfo
from gpuprof_nb.views.findings import rule_title
from gpuprof_nb.views.listing import Column, Listing, left_out
from gpuprof_nb.views.study import Study

_MOST_ROWS = 15
_TOTALS = {
    "wall_s": "Wall time",
    "device_busy_s": "GPU busy",
    "kernel_s": "Kernels",
    "kernel_count": "Kernel launches",
    "transfer_s": "Transfers, on the GPU",
    "transfer_host_s": "Transfers, on the host (sampled)",
    "wait_s": "Waiting for the GPU",
    "h2d_bytes": "Uploaded",
    "d2h_bytes": "Downloaded",
}
# By section: its title, its first column's, and the metrics that it shows.
_SECTIONS = {
    "region": ("Call tree", "Path", {"host_s": "Host", "device_s": "GPU"}),
    "kernel": ("Kernels", "Kernel", {"total_s": "Time", "count": "Count"}),
    "line": ("Lines", "Line", {"host_s": "Host", "device_s": "GPU"}),
    "transfer": ("Transfers", "Copy", {"bytes": "Bytes", "host_s": "Host"}),
    "memory": ("Peak memory", "Space", {"peak_bytes": "Peak"}),
}


def comparison_study(table: pd.DataFrame, a: RunInfo, b: RunInfo) -> Study:
    totals = table[table.section == "total"]
    listings = [
        Listing(
            "Totals", [Column("", totals.metric.map(_TOTALS).tolist(), numeric=False), *_columns("", _records(totals))]
        )
    ]
    listings += [_section(name, table[table.section == name]) for name in _SECTIONS]
    findings = table[table.section == "finding"]
    remarks = [
        f"{said}: {', '.join(map(rule_title, rules))}."
        for verdict, said in (("gone", "Fixed"), ("new", "New findings"), ("stays", "Still found"))
        if (rules := findings["name"][findings.verdict == verdict].tolist())
    ]
    names = f"{b.name} (after) against {a.name} (before)"
    outcome = "Not a whole run" if a.failure or b.failure else _outcome(totals[totals.metric == "wall_s"])
    return Study(outcome, names, remarks, listings, warnings=_doubts(table, a, b))


def _outcome(wall: pd.DataFrame) -> str:
    if wall.empty or not (wall.a * wall.b > 0).all():
        return "No wall time to compare"
    row = wall.iloc[0]
    if row.verdict in ("same", "noise"):
        return "No change beyond the noise"
    return f"{max(row.a / row.b, row.b / row.a):,.2f}× {row.verdict}"


def _doubts(table: pd.DataFrame, a: RunInfo, b: RunInfo) -> list[str]:
    sides = (("Before", a), ("After", b))
    found = [f"{side}: it ended early, by {info.failure}." for side, info in sides if info.failure]
    if set(a.components) != set(b.components) and not (a.origin or b.origin):
        differing = ", ".join(sorted(set(a.components) ^ set(b.components)))
        found.append(f"Only one of them was recorded with {differing}, so their overheads differ.")
    if a.device_names and b.device_names and set(a.device_names.values()) != set(b.device_names.values()):
        found.append("They ran on different GPUs.")
    if ((table["name"] == "first_run") & (table.section == "finding")).any():
        found.append("First-run costs, such as compiling, are part of this comparison. Profile warm runs.")
    return found + [f"{side}: {each}" for side, info in sides for each in info.warnings]


def _section(name: str, rows: pd.DataFrame) -> Listing:
    title, heading, metrics = _SECTIONS[name]
    things: dict[Any, dict[str, Any]] = {}
    for row in _records(rows[rows.metric.isin(metrics)]):
        key = (row["path"], row["name"], 0)
        while row["metric"] in things.get(key, {}):  # the same text on two lines
            key = (*key[:2], key[2] + 1)
        things.setdefault(key, {})[row["metric"]] = row
    tops = rows[["a", "b"]].max(axis=1).groupby(rows.metric.map(_unit)).max()

    def weight(key: Any) -> float:
        return float(
            np.nansum(
                [(abs(row["change"]) + 0.05 * row["b"]) / tops[_unit(metric)] for metric, row in things[key].items()]
            )
        )

    shown = sorted(things, key=weight, reverse=True)[:_MOST_ROWS]
    if name == "region":
        paths = with_ancestors(key[0] for key in shown)
        shown = [key for key in things if key[0] in paths]
    labels = ["  " * max(len(path) - 1, 0) + label for path, label, _ in shown]
    columns = [Column(heading, labels, numeric=False, is_code=name == "line", hints=labels)]
    for metric, said in metrics.items():
        if any(metric in things[key] for key in shown):
            columns += _columns(said, [things[key].get(metric) for key in shown], tops[_unit(metric)])
    return Listing(title, columns, left_out(len(things) - len(shown), "rows", "table()"))


def _records(rows: pd.DataFrame) -> list[Any]:
    return rows.to_dict("records")


def _unit(metric: str) -> str:
    return metric.rpartition("_")[2]


def _show(metric: str) -> Callable[[float], str]:
    return {"s": units.duration, "bytes": units.size}.get(_unit(metric), units.whole)


def _columns(title: str, rows: list[Any], top: float = 0) -> list[Column]:
    """With no `top`, each row's bar is a share of its own larger figure."""
    counted = [
        row if row and row["verdict"] not in ("noise", "same") and not math.isnan(row["change"]) else None
        for row in rows
    ]
    heat = [abs(row["change"]) / (top or max(row["a"], row["b"])) if row else 0.0 for row in counted]
    tones = ["worse" if row and row["change"] > 0 else "better" for row in counted]
    before, after = ([_show(row["metric"])(row[side]) if row else "" for row in rows] for side in "ab")
    return [
        Column(f"{title} before".strip().capitalize().replace("Gpu", "GPU"), before),
        Column("After", after),
        Column("Change", [_change(row) if row else "" for row in rows], heat=heat, tone=tones),
    ]


def _change(row: Any) -> str:
    if row["verdict"] in ("noise", "same", "new", "gone"):
        return str(row["verdict"])
    if math.isnan(row["change"]):
        return units.DASH
    return ("+" if row["change"] > 0 else "-") + _show(row["metric"])(abs(row["change"]))
