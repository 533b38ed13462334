"""Tiny downloads in a loop, each of which makes the host wait and then leaves the GPU idle."""

import re
from collections.abc import Iterator

import numpy as np

from gpuprof_nb.analysis import units
from gpuprof_nb.analysis.findings.evidence import Evidence, costliest
from gpuprof_nb.analysis.findings.finding import Finding, Place, listed
from gpuprof_nb.analysis.findings.stated import Stated
from gpuprof_nb.analysis.findings.traffic import LARGEST_SCALAR_BYTES, Traffic
from gpuprof_nb.analysis.flat_log import COPY_LATENCY_S, is_flat, is_log
from gpuprof_nb.model.table import Ints

_FEWEST, _FEWEST_STATED = 5, 1000
_REDUCTION = r"(Vec|BV)\w*(Dot|Norm|Max|Min|Sum|Reduce)"
_KEEP = {
    "cupy": "Keep the value on the GPU: drop `float()`, `.item()` or `.get()`, and compute with the 0-d array.",
    "torch": "Keep the value a tensor: drop `.item()` or `float()` in the loop, and read it once afterwards.",
    "kokkos": "Reduce into a device `View` in place of a host scalar, and `deep_copy` it only when it is needed.",
    "petsc": "Make fewer reductions: join them (`VecMDot`, `VecDotNorm2`, `VecDotBegin`), use a pipelined solver "
    "(`-ksp_type pipecg`), or give each GPU more unknowns.",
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
        yield Finding("scalar_sync", places[0], message, _fix(seen, places[0]), cost_s, traffic.removal(rows), rows)


def from_totals(stated: Stated) -> Iterator[Finding]:
    copies = stated.copies
    is_tiny = (copies.direction == "d2h") & (copies.bytes <= LARGEST_SCALAR_BYTES * copies["count"])
    tiny = copies[is_tiny & (copies["count"] >= _FEWEST_STATED)].sort_values("count", ascending=False, kind="stable")
    if is_flat(stated.trace):  # an event around others repeats their downloads, and only reductions make them
        tiny = tiny[tiny.label.str.match(_REDUCTION)]
    if tiny.empty:
        return
    event_s = stated.regions.groupby("label").host_s.sum(min_count=1)
    cost_s = float(tiny.host_s.fillna(tiny.label.map(event_s)).sum(min_count=1))
    count, where = float(tiny["count"].sum()), listed([each or "the program" for each in tiny.label])
    message = f"{count:,.0f} downloads of {units.size(tiny.bytes.sum() / count)} in {where} each wait for the GPU. "
    message += f"Those calls took {units.duration(cost_s)}, their own work included. " if cost_s > 0 else ""
    message += f"Totals do not show the stall, so the saving assumes {units.duration(COPY_LATENCY_S)} a download."
    saving_s = float(np.fmin(count * COPY_LATENCY_S, cost_s))
    yield Finding(
        "scalar_sync",
        Place("the program"),
        message,
        _KEEP["petsc" if is_log(stated.trace) else ""],
        cost_s,
        saving_s=saving_s,
    )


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
