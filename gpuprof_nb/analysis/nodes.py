"""A tree of call paths, as lists indexed by node."""

from dataclasses import dataclass, field

import numpy as np
import pandas as pd

from gpuprof_nb.analysis.correlate import Correlated
from gpuprof_nb.analysis.frames import data_frame
from gpuprof_nb.analysis.groups import any_by, by_level, depths, factorize, nearest
from gpuprof_nb.model.blocks import by_row, compacted, picked
from gpuprof_nb.model.table import NONE, Bools, Floats, Ints, lookup

# A push_region in a loop with no pop nests without end. What lies deeper stays in its ancestor.
DEEPEST = 256


@dataclass
class Nodes:
    """Parents come before their children."""

    parent: list[int] = field(default_factory=list)
    label: list[str] = field(default_factory=list)
    kind: list[str] = field(default_factory=list)

    def __len__(self) -> int:
        return len(self.parent)

    def add(self, parent: Ints, key: Ints, labels: list[str], kinds: list[str]) -> Ints:
        """A node for each distinct pair of parent and key. The key indexes `labels` and `kinds`."""
        group, first = factorize(parent, key)
        known = len(self)
        self.parent += parent[first].tolist()
        self.label += [labels[each] for each in key[first]]
        self.kind += [kinds[each] for each in key[first]]
        return by_row(lambda each: each + known, group, dtype=np.int32)

    def add_tree(
        self, parent: Ints, shown: Bools, key: Ints, labels: list[str], kinds: list[str]
    ) -> tuple[Ints, Bools]:
        """Merge equal paths. Returns each row's node, and whether the node is its own or an ancestor's."""
        depth = depths(parent)
        own = shown & (depth < DEEPEST)
        node = np.full(len(parent), NONE, np.int32)
        for level in by_level(np.minimum(depth, DEEPEST)):
            rows = level[own[level]]
            node[rows] = self.add(lookup(node, parent[rows], NONE), key[rows], labels, kinds)
        return lookup(node, nearest(parent, own), NONE), own

    def add_operations(self, events: Correlated, parent: Ints, shown: Bools) -> Ints:
        which, labels = events.op_labels
        kinds = ["copy"] * len(labels)
        for each in np.flatnonzero(any_by(which, events.op_is_kernel, len(labels))):
            kinds[each] = "kernel"
        node = np.full(len(parent), NONE, np.int32)
        node[shown] = self.add(picked(parent, shown), picked(which, shown), labels, kinds)
        return compacted(node)

    def with_children(self, own: Floats) -> Floats:
        """NaN only where a node and all below it are."""
        total, known = np.nan_to_num(own).tolist(), (~np.isnan(own)).tolist()
        for node in reversed(range(len(self))):
            if (parent := self.parent[node]) != NONE:
                total[parent] += total[node]
                known[parent] |= known[node]
        return np.where(known, total, np.nan)

    def table(self, columns: dict[str, Floats], cost: Floats | None = None) -> pd.DataFrame:
        """Depth first, the costliest child first."""
        cost = np.fmax(columns["host_s"], columns["device_s"]) if cost is None else cost
        children: list[list[int]] = [[] for _ in range(len(self) + 1)]
        for node in np.argsort(np.nan_to_num(cost), kind="stable").tolist():
            children[self.parent[node]].append(node)
        order, paths = [], []
        todo: list[tuple[int, tuple[str, ...]]] = [(node, ()) for node in children[NONE]]
        while todo:
            node, above = todo.pop()
            order.append(node)
            paths.append((*above, self.label[node]))
            todo += [(child, paths[-1]) for child in children[node]]
        return data_frame(
            {
                "path": np.fromiter(paths, object, len(paths)),
                "label": np.array(self.label, object)[order],
                "kind": np.array(self.kind, object)[order],
                "depth": [len(path) - 1 for path in paths],
                **{name: values[order] for name, values in columns.items()},
            }
        )
