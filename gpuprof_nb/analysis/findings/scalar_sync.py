"""Tiny downloads in a loop, each of which makes the host wait and then leaves the GPU idle."""

import re
from collections.abc import Iterator

import numpy as np

from gpuprof_nb.analysis import units
from gpuprof_nb.analysis.findings.evidence import Evidence, costliest
from gpuprof_nb.analysis.findings.finding import Finding, Place, listed
from gpuprof_nb.analysis.findings.traffic import LARGEST_SCALAR_BYTES, Traffic
from gpuprof_nb.model.table import Ints

_FEWEST = 5
_KEEP = {
    "cupy": "Keep the value on the GPU: drop `float()`, `.item()` or `.get()`, and compute with the 0-d array.",
    "torch": "Keep the value a tensor: drop `.item()` or `float()` in the loop, and read it once afterwards.",
    "kokkos": "Reduce into a device `View` in place of a host scalar, and `deep_copy` it only when it is needed.",
    "": "Keep the value in device memory, and download it once after the loop.",
}
_SELECT = {"cupy": "`cp.where`", "torch": "`torch.where`", "": "a select in the kernel"}


def find(seen: Evidence, traffic: Traffic) -> Iterator[Finding]:
    tiny = np.flatnonzero(~traffic.is_upload & (traffic.bytes <= LARGEST_SCALAR_BYTES))
    sites: list[Ints] = [tiny[at] for _, at in costliest(traffic.site[tiny], 1, _FEWEST)]
    for loop in _interleaved(sites):
        loop.sort(key=traffic.stalled_s, reverse=True)
        rows, places = np.sort(np.concatenate(loop)), [seen.place(traffic.site[each[0]]) for each in loop]
        cost_s = seen.stalled_s(traffic.start_ns[rows[:1]], traffic.end_ns[rows[-1:]])
        said, size = listed([each.name for each in places]), units.size(float(np.median(traffic.bytes[rows])))
        message = (
            f"{len(rows):,} downloads of {size} on {said} each wait for the GPU, "
            f"which then has nothing queued. It computed nothing for {units.duration(cost_s)} of the loop."
        )
        yield Finding("scalar_sync", places[0], message, _fix(seen, places[0]), cost_s, traffic.removal(rows))


def _interleaved(sites: list[Ints]) -> list[list[Ints]]:
    """Those of one loop go together, as the stall stays until all of them are gone."""
    loops: list[list[Ints]] = []
    for rows in sorted(sites, key=lambda each: int(each[0])):
        if loops and rows[0] < max(each[-1] for each in loops[-1]):
            loops[-1].append(rows)
        else:
            loops.append([rows])
    return loops


def _fix(seen: Evidence, place: Place) -> str:
    select = seen.advice(_SELECT, place)
    if re.match(r"(if|elif|while|assert)\b", place.source) or " if " in place.source:
        return f"A condition on a GPU value downloads it. Use {select}, or test only every few dozen iterations."
    if (
        re.search(r"\b(float|int|bool|complex|item|get|asnumpy|cpu|tolist|print)\(", place.source)
        or "[" not in place.source
    ):
        return seen.advice(_KEEP, place)
    return f"Indexing by a mask downloads the result's size. Use {select}, which keeps the shape."
