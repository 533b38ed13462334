"""Sums and statistics by group, and walks over trees that are arrays of parents."""

from itertools import pairwise
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from gpuprof_nb.model.table import NONE, Bools, Floats, Ints, lookup

NS = 1e-9
# Else pandas makes room for as many as there are rows.
_FEW_GROUPS = 1024


def factorize(*keys: NDArray[Any]) -> tuple[Ints, Ints]:
    """A group number for each row, by all keys together; and each group's first row."""
    group: Any = None
    for key in keys:
        if key.dtype.kind in "iub" and len(key) and key.min() == key.max():
            continue
        codes, distinct = pd.factorize(np.ascontiguousarray(key), size_hint=_FEW_GROUPS)
        group = codes if group is None else pd.factorize(group * len(distinct) + codes, size_hint=_FEW_GROUPS)[0]
    if group is None:
        return np.zeros(len(keys[0]), np.int64), np.zeros(1, np.int64)
    # Groups are numbered in order of appearance, so a first row is one that sets a new maximum.
    highest = np.maximum.accumulate(group)
    return group, np.searchsorted(highest, np.arange(highest[-1] + 1 if len(group) else 0))


def sum_by(group: Ints, values: Any, groups: int) -> Floats:
    """Rows whose group is NONE are left out."""
    values, totals = np.asarray(values), np.zeros(groups + 1)
    if values.any():
        # NONE is the last. Unlike bincount, this copies no column of floats.
        np.add.at(totals, group, values.astype(np.float64, copy=False))
    return totals[:-1]


def sum_known(group: Ints, values: Floats, groups: int) -> Floats:
    """Like `sum_by` over the values that are not NaN; NaN for a group that has none."""
    known = ~np.isnan(values)
    return np.where(sum_by(group, known, groups) > 0, sum_by(group, np.where(known, values, 0), groups), np.nan)


def statistics(group: Ints, values_ns: NDArray[Any], groups: int, unit: float = NS) -> dict[str, Floats]:
    """Total, mean, least, greatest and standard deviation, times `unit`, of the values that are not NaN."""
    kept = (group != NONE) & ~np.isnan(values_ns)
    if not kept.all():
        group, values_ns = group[kept], values_ns[kept]
    values = values_ns.astype(np.float64, copy=False)
    count = sum_by(group, 1, groups)
    count[count == 0] = np.nan
    least, greatest = np.full(groups, np.inf), np.full(groups, -np.inf)
    np.minimum.at(least, group, values)
    np.maximum.at(greatest, group, values)
    total, least, greatest = np.where(np.isnan(count), np.nan, [sum_by(group, values, groups), least, greatest])
    mean = np.clip(total / count, least, greatest)  # rounding may put it a hair outside
    squares = mean[group]
    squares -= values
    squares *= squares
    spread = np.sqrt(sum_by(group, squares, groups) / count)
    found = {"total": total, "mean": mean, "min": least, "max": greatest, "stddev": spread}
    return {name: values * unit for name, values in found.items()}


def nearest(parent: Ints, wanted: Bools) -> Ints:
    """For each node, itself or its closest ancestor that is wanted; else NONE."""
    found = np.where(wanted, np.arange(len(parent)), parent)
    while not np.array_equal(further := lookup(found, found, NONE), found):
        found = further
    return found


def depths(parent: Ints) -> Ints:
    depth: Ints = (parent != NONE).astype(np.int64)
    above = parent
    while (above != NONE).any():
        depth, above = depth + lookup(depth, above, 0), lookup(above, above, NONE)
    return depth


def parents_by_depth(depth: Ints) -> Ints:
    """In depth-first order, a row's parent is the last row above it that is one level up."""
    parent = np.full(len(depth), NONE)
    by_depth = np.argsort(depth, kind="stable")
    levels = np.split(by_depth, np.flatnonzero(np.diff(depth[by_depth])) + 1)
    for above, rows in pairwise(levels):
        parent[rows] = above[np.searchsorted(above, rows) - 1]
    return parent


def counted(values: Floats) -> NDArray[Any]:
    """Counts as integers, unless some were not measured or are not whole."""
    return values.astype(np.int64) if (np.abs(values) < 2**63).all() and (np.rint(values) == values).all() else values
