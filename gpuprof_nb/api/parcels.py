"""What a rank sends, on any engine: the bytes of a `.kprof` file, which hold nothing that can run."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

from gpuprof_nb.analysis import merging
from gpuprof_nb.errors import FileError, ProfileError
from gpuprof_nb.model import storage
from gpuprof_nb.model.trace import Trace
from gpuprof_nb.record.ranks import launcher


def pack(trace: Trace, with_events: bool, error: BaseException | None = None) -> bytes:
    if error is not None:
        trace = replace(trace, info=replace(trace.info, warnings=[launcher.raised(error), *trace.info.warnings]))
    return storage.to_bytes(merging.reduced(trace, with_events))


def unpack(parcels: Mapping[int, tuple[bytes, int]], ranks: int, name: str | None, warnings: Sequence[str]) -> Trace:
    """Each parcel comes with how far its rank's clock is ahead. `warnings` say what became of the other ranks."""
    traces, damaged = {}, []
    for rank, (data, ahead_ns) in parcels.items():
        try:
            trace = storage.from_bytes(data, f"rank {rank}'s profile")
            traces[rank] = replace(trace, info=replace(trace.info, epoch_ns=trace.info.epoch_ns - ahead_ns))
        except FileError:
            damaged.append(rank)
    said = [*warnings, *merging.absence(damaged, "sent a profile that cannot be read")]
    if not traces:
        raise ProfileError(" ".join(["No rank left a profile.", *(each.partition(". ")[0] + "." for each in said)]))
    return merging.merge(traces, name, ranks, said)
