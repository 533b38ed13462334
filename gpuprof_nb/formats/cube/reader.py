"""Reads a Cube file. A rank's figures are the sums over its threads, as in our own trees."""

import re
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pandas as pd

from gpuprof_nb.formats.cube import archive
from gpuprof_nb.formats.cube.anchor import Anchor, parse
from gpuprof_nb.formats.cube.layout import CREATOR, METRICS, row_order
from gpuprof_nb.formats.reading.summaries import KINDS, extra_column, from_tree
from gpuprof_nb.model import limits
from gpuprof_nb.model.table import NONE, Floats, Ints
from gpuprof_nb.model.trace import RunInfo, Trace

_MEMBER = re.compile(r"(.*PaxHeader.*|anchor\.xml|remapping\.spec|\d+\.(data|index))")
_SUFFIXES = {"sec": "_s", "bytes": "_bytes"}
_EXTREMES = {"host_min_s": np.fmin, "host_max_s": np.fmax, "wall_s": np.fmax}


def recognises(path: Path, head: bytes) -> bool:
    return head[257:262] == b"ustar" and bool(_MEMBER.fullmatch(archive.member_name(head)))


def read_all(path: Path) -> list[Trace]:
    members = archive.members(path)
    anchor = parse(archive.anchor_text(members["anchor.xml"]))
    limits.check_size(
        "its unpacked size", 8 * len(anchor.nodes) * len(anchor.rank) * len(METRICS), limits.LARGEST_UNPACKED
    )
    is_ours, unread = anchor.creator.startswith(CREATOR), list[str]()
    nodes, parent = anchor.nodes, anchor.nodes.parent.to_numpy()
    ranks, rank_of = np.unique(anchor.rank, return_inverse=True)

    def by_rank(column: str, values: Floats) -> Floats:
        if column in _EXTREMES:
            found = np.full((len(nodes), len(ranks)), np.nan)
            _EXTREMES[column].at(found.T, rank_of, np.where((values > 0) | is_ours, values, np.nan).T)
            return found
        return pd.DataFrame(values.T).groupby(rank_of).sum(min_count=1).to_numpy(copy=True).T

    figures: dict[str, Floats] = {}
    kind = nodes.description.where(nodes.description.isin(KINDS) & is_ours, "region" if is_ours else "function")
    for column, values in _metrics(anchor, members, is_ours, unread):
        if column == "host_s" and not is_ours:
            figures["wall_s"] = by_rank("wall_s", np.where(anchor.on_gpu | (parent != NONE)[:, None], 0, values))
        if column == "host_s" and not is_ours and anchor.on_gpu.any():
            # Score-P gives a kernel's time on its stream, and there also the idle time, as an artificial region.
            own = _exclusive(parent, values * anchor.on_gpu) * (nodes.role != "artificial").to_numpy()[:, None]
            figures["device_s"] = by_rank("device_s", _inclusive(parent, own))
            is_kernel = np.asarray(own.any(axis=1) & ~values[:, ~anchor.on_gpu].any(axis=1))
            kind, values = kind.mask(is_kernel, "kernel"), np.where(anchor.on_gpu | is_kernel[:, None], np.nan, values)
        elif column in _EXTREMES:
            values = np.where(anchor.on_gpu, np.nan, values)
        figures[column] = by_rank(column, values)
    if "host_s" not in figures and "count" not in figures:
        raise ValueError("it has no values for the metrics time and visits")

    wall_s = pd.DataFrame(figures.pop("wall_s", np.full((1, len(ranks)), np.nan))).max()
    if is_ours and "host_min_s" in figures:
        # Cube has no NaN. Where one rank was timed and another was not, only the minimum shows it.
        for column in ("host_s", "host_max_s"):
            figures[column][np.isnan(figures["host_min_s"]) & (figures[column] == 0)] = np.nan
    went = np.any([np.nan_to_num(each) != 0 for each in figures.values()], axis=0)
    for column in {"host_s", "device_s"} & set(figures):
        figures[column.replace("_s", "_self_s")] = np.maximum(_exclusive(parent, figures[column]), 0)
    if {"host_s", "count"} <= set(figures):
        figures["host_mean_s"] = figures["host_s"] / np.where(figures["count"] > 0, figures["count"], np.nan)
    shown = (_inclusive(parent, went.astype(float)) > 0) & ~(is_ours & (parent == NONE))[:, None]
    rank, node = np.nonzero(shown.T)
    tree = {"label": nodes.label, "kind": kind, "depth": nodes.depth - is_ours}
    rows = pd.DataFrame({name: each.to_numpy()[node] for name, each in tree.items()})
    rows = pd.concat([rows, pd.DataFrame({name: each[node, rank] for name, each in figures.items()})], axis=1)

    warnings = ["A Cube file holds totals and no events, so there is no timeline, and nothing is told by line."]
    warnings += [f"These metrics are derived or are not sums, and were left out: {', '.join(unread)}."] * bool(unread)
    warnings += ["The file does not say whose each GPU is, so each goes to the rank before it."] * anchor.is_guessed
    info = RunInfo(
        name=nodes.label[0] if is_ours else path.name,
        ranks=int(ranks[-1]) + 1,
        warnings=warnings,
        origin=f"{anchor.creator or 'an unknown tool'}, as a Cube file",
    )
    return [from_tree(info, rows.assign(rank=ranks[rank]), dict(zip(ranks.tolist(), wall_s, strict=True)))]


def _metrics(
    anchor: Anchor, members: dict[str, memoryview], is_ours: bool, unread: list[str]
) -> Iterator[tuple[str, Floats]]:
    """Each column by node and location. All but the count and the extremes include the children."""
    parent, shape = anchor.nodes.parent.to_numpy(), (len(anchor.nodes), len(anchor.rank))
    for metric in anchor.metrics:
        name, dtype, unit = (metric.findtext(each, "") for each in ("uniq_name", "dtype", "uom"))
        number, type = metric.attrib["id"], metric.get("type", "EXCLUSIVE")
        has_data = f"{number}.index" in members or f"{number}.data" in members
        is_sum = name in METRICS or not dtype.startswith(("MIN", "MAX"))
        if type not in ("INCLUSIVE", "EXCLUSIVE") or (has_data and not (is_sum and dtype in archive.NUMBERS)):
            unread.append(name)
        elif has_data:
            positions, rows = archive.rows(members[f"{number}.index"], members[f"{number}.data"], dtype, *shape)
            # Score-P leaves out rows of zeros, and we those that were not measured.
            values = np.full(shape, np.nan if is_ours else 0.0)
            values[row_order(parent, type)[positions]] = rows
            values[np.abs(values) > 1e30] = np.nan  # the largest double stands for no minimum
            column = METRICS[name].column if name in METRICS else extra_column(name, _SUFFIXES.get(unit, ""))
            if column == "count":
                yield column, _exclusive(parent, values) if type == "INCLUSIVE" else values
            elif name in METRICS or values.any():
                yield column, values if type == "INCLUSIVE" or column in _EXTREMES else _inclusive(parent, values)
        elif is_ours:
            raise ValueError(f"the values of {name} are missing")


def _inclusive(parent: Ints, own: Floats) -> Floats:
    total = own.copy()
    for node in np.flatnonzero(parent != NONE)[::-1].tolist():
        total[parent[node]] += total[node]
    return total


def _exclusive(parent: Ints, total: Floats) -> Floats:
    own = total.copy()
    np.subtract.at(own, parent[parent != NONE], np.nan_to_num(total[parent != NONE]))
    return own
