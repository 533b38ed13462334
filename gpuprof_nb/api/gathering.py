"""`kp.profile(comm=)`: rank 0 ends with every rank's profile, and the others with their own."""

import time
from typing import Any

from gpuprof_nb.analysis.merging import absence, named
from gpuprof_nb.api import parcels
from gpuprof_nb.model.trace import Trace
from gpuprof_nb.record.ranks.channel import Channel

# The others may be stuck for want of this rank, and then its error must not be held back for long.
_LONGEST_AFTER_ERROR_S = 2.0


class Gathering:
    def __init__(self, comm: Any, settings: dict[str, Any]) -> None:
        self._timeout_s, self._with_events = settings["rank_timeout"], settings["rank_timeline"]
        self._channel = Channel(comm, self._timeout_s)
        self._is_hurried = False

    def hurry(self) -> None:
        """Ends the wait for other ranks."""
        self._is_hurried, self._channel.deadline = True, 0

    def finish(self, own: Trace, error: BaseException | None) -> Trace:
        """If this fails, the rank still has its own profile."""
        channel = self._channel
        try:
            data = parcels.pack(own, self._with_events, error)
            if isinstance(error, KeyboardInterrupt) or (error is not None and channel.rank):
                self._timeout_s = min(self._timeout_s, _LONGEST_AFTER_ERROR_S)
            channel.deadline = 0 if self._is_hurried else time.monotonic() + self._timeout_s
            if not channel.rank:
                return self._receive(data)
            if not channel.send(data):
                own.info.warnings.append("This rank's profile did not reach rank 0 in time.")
        except Exception as failure:
            own.info.warnings.append(f"Gathering the ranks failed ({failure!r}), so this is rank {channel.rank} alone.")
        finally:
            channel.close()
        return own

    def _receive(self, data: bytes) -> Trace:
        channel = self._channel
        arrived = {0: (data, 0)} | channel.receive(self._with_events)
        waited = "before the interrupt" if self._is_hurried else f"within {self._timeout_s:g} s (see rank_timeout)"
        why = f"died, ran late or did not enter this block: nothing came {waited}"
        warnings = absence(set(range(channel.size)) - set(arrived), why)
        if channel.gone_before:
            warnings.append(
                f"{named(channel.gone_before)} had finished long before rank 0 began. "
                "If rank 0 skipped a block, the figures are those of different blocks."
            )
        return parcels.unpack(arrived, channel.size, None, warnings)
