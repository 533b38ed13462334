from gpuprof_nb.record.components.base import Component


class WallClock(Component):
    name = "wall_clock"
    description = "Wall time by region and labelled kernel. Always on."
