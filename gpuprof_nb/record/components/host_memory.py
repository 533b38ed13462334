from importlib import import_module

from gpuprof_nb.record.components.base import Component
from gpuprof_nb.record.native import core


class HostMemory(Component):
    name = "host_memory"
    description = "NumPy's allocations and frees."

    def start(self) -> None:
        if not core.hook_numpy(import_module("numpy._core._multiarray_umath")._ARRAY_API):
            self.session.warn("NumPy has another allocator than its default here, so host_memory misses its arrays.")

    def stop(self) -> None:
        core.unhook_numpy()
