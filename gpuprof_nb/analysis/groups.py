"""Sums and statistics by group, and walks over trees that are arrays of parents."""

from itertools import pairwise
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from gpuprof_nb.model.table import NONE, Bools, Floats, Ints, lookup

NS = 1e-9


def factorize(*keys: NDArray[Any]) -> tuple[Ints, Ints]:
    """A group number for each row, by all keys together; and each group's first row."""
    group: Any = np.zeros(len(keys[0]), np.int64)
    for key in keys:
        codes, distinct = pd.factorize(np.ascontiguousarray(key))
        group = pd.factorize(group * len(distinct) + codes)[0]
    # Groups are numbered in order of appearance, so a first row is one that sets a new maximum.
    return group, np.flatnonzero(np.diff(np.maximum.accumulate(group), prepend=-1))


def sum_by(group: Ints, values: Any, groups: int) -> Floats:
    """Rows whose group is NONE are left out."""
    weights = np.broadcast_to(np.asarray(values, np.float64), group.shape)
    return np.bincount(group + 1, weights, groups + 1)[1:].astype(np.float64)


def sum_known(group: Ints, values: Floats, groups: int) -> Floats:
    """Like `sum_by` over the values that are not NaN; NaN for a group that has none."""
    known = ~np.isnan(values)
    return np.where(sum_by(group, known, groups) > 0, sum_by(group, np.where(known, values, 0), groups), np.nan)


def statistics(group: Ints, values_ns: NDArray[Any], groups: int, unit: float = NS) -> dict[str, Floats]:
    """Total, mean, least, greatest and standard deviation, times `unit`, of the values that are not NaN."""
    kept = (group != NONE) & ~np.isnan(values_ns)
    group, values = group[kept], values_ns[kept].astype(np.float64)
    count = sum_by(group, 1, groups)
    count[count == 0] = np.nan
    total = np.where(np.isnan(count), np.nan, sum_by(group, values, groups))
    least, greatest = np.full((2, groups), np.nan)
    np.fmin.at(least, group, values)
    np.fmax.at(greatest, group, values)
    mean = np.clip(total / count, least, greatest)  # rounding may put it a hair outside
    spread = np.sqrt(sum_by(group, (values - mean[group]) ** 2, groups) / count)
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
