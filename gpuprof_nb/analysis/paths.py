"""Questions about a table of call paths."""

from collections.abc import Iterable

import pandas as pd


def is_annotated(regions: pd.DataFrame) -> bool:
    """Without annotations, the tree of regions repeats the tables of kernels and copies."""
    return not regions.kind.isin(["kernel", "copy"]).all() or bool(regions.depth.any())


def with_ancestors(paths: Iterable[tuple[str, ...]]) -> set[tuple[str, ...]]:
    """A parent is never left out before its children. The empty path, which is the whole run's, is among them."""
    return {path[:end] for path in paths for end in range(len(path) + 1)}
