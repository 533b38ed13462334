"""After an out-of-memory error: who held the memory."""

from collections.abc import Iterator

import numpy as np

from gpuprof_nb.analysis import units
from gpuprof_nb.analysis.findings.evidence import Evidence, costliest
from gpuprof_nb.analysis.findings.finding import Finding, Place, listed
from gpuprof_nb.model.schema import BEFORE, NEVER

_MOST_NAMED = 6
_RELEASE = {
    "cupy": " `cp.get_default_memory_pool().free_all_blocks()` then returns it to other libraries.",
    "torch": " `torch.cuda.empty_cache()` then returns it to other libraries.",
    "": "",
}


def find(seen: Evidence) -> Iterator[Finding]:
    info, blocks = seen.trace.info, seen.trace.allocations
    if len(info.out_of_memory) != 3:
        return
    memory, file, line = info.out_of_memory
    place = seen.place_at(file, int(line)) if line.isdecimal() else Place("the program")
    on_host = np.isin(seen.trace.texts, ("host", "Host", "pinned"))[blocks.space]
    alive = np.flatnonzero((blocks.start_ns != BEFORE) & (blocks.end_ns == NEVER) & (on_host == (memory == "host")))
    by_line = costliest(seen.sites(blocks.stack[alive], blocks.span[alive]), blocks.bytes[alive])
    lines = [f"{units.size(float(blocks.bytes[alive[at]].sum()))} from {seen.place(site).name}" for site, at in by_line]
    held = [f"{units.size(size)} by {name}" for name, size in info.holders.items()]

    message = f"{place.title} ran out of {memory} memory."
    message += f" Allocated here and still alive: {listed(lines, _MOST_NAMED)}." if lines else ""
    message += (
        f" Held: {listed(held, _MOST_NAMED)}." if held else " No array was found in the first items of any variable."
    )
    names = " ".join(info.holders)
    fix = "`del` what you no longer need, or work in smaller pieces."
    fix += " `%reset -f out` clears `Out` and `_`." if "Out[" in names or "`_" in names else ""
    fix += " A traceback keeps its frames' variables until the next error: run `1/0`." if "traceback" in names else ""
    yield Finding("out_of_memory", place, message, fix + (seen.advice(_RELEASE, place) if memory == "GPU" else ""))
