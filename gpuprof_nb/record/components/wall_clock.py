from gpuprof_nb.record import nvtx_ranges
from gpuprof_nb.record.components.base import Component
from gpuprof_nb.record.patches import Patches


class WallClock(Component):
    name = "wall_clock"
    description = "Wall time by region and labelled kernel. Always on."

    def start(self) -> None:
        self._patches = Patches()
        nvtx_ranges.follow(self.session, self._patches)

    def stop(self) -> None:
        self._patches.close()
