"""`kp.profile(comm=)`: rank 0 ends with every rank's profile, and the others with their own."""

import time
from typing import Any

from gpuprof_nb.analysis.merging import absence
from gpuprof_nb.api import parcels
from gpuprof_nb.model.trace import Trace
from gpuprof_nb.record.ranks.channel import Channel
from gpuprof_nb.record.ranks.mailbox import Mailbox

# The others may be stuck for want of this rank, and then its error must not be held back for long.
_LONGEST_AFTER_ERROR_S = 2.0


class Gathering:
    def __init__(self, comm: Any, settings: dict[str, Any]) -> None:
        self._timeout_s, self._with_events = settings["rank_timeout"], settings["rank_timeline"]
        self._channel = Channel(comm, self._timeout_s)
        self._mailbox = Mailbox(self._channel.name)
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
            if not self._send(data):
                own.info.warnings.append("This rank's profile did not reach rank 0 in time.")
        except Exception as failure:
            own.info.warnings.append(f"Gathering the ranks failed ({failure!r}), so this is rank {channel.rank} alone.")
        finally:
            channel.close()
        return own

    def _send(self, data: bytes) -> bool:
        channel, mailbox = self._channel, self._mailbox
        if not channel.is_open:
            mailbox.leave(channel.rank, data)
            if not channel.opens():
                return True  # rank 0 may yet find the file
            mailbox.take(channel.rank)
        return channel.send(data)

    def _receive(self, data: bytes) -> Trace:
        channel, mailbox = self._channel, self._mailbox
        others = range(1, channel.size)
        if channel.opens():
            arrived = channel.receive(self._with_events)
            why = "died, took another path or ran late"
        else:
            channel.wait(lambda: all(map(mailbox.holds, others)))
            arrived, why = {}, "did not enter this profile, or could not be reached as another rank did not"
        arrived |= {rank: (left, 0) for rank in others if rank not in arrived and (left := mailbox.take(rank))}
        waited = "before the interrupt" if self._is_hurried else f"within {self._timeout_s:g} s (see rank_timeout)"
        warnings = absence(set(others) - set(arrived), f"{why}: nothing came {waited}")
        return parcels.unpack({0: (data, 0), **arrived}, channel.size, None, warnings)
