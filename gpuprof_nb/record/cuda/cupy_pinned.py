"""Follows CuPy's pinned memory. Its allocator cannot be read back (CuPy 14.2), so its classes are patched."""

import functools
import gc
import threading
import weakref
from typing import Any

from gpuprof_nb.record.native import core
from gpuprof_nb.record.patches import Patches
from gpuprof_nb.record.raw.layout import Allocator, Kind, Space
from gpuprof_nb.record.session import Session


class CupyPinned:
    def __init__(self, cupy: Any, session: Session, patches: Patches) -> None:
        module = cupy.cuda.pinned_memory
        self._pooled_class = pooled = module.PooledPinnedMemory
        self._request = threading.local()
        self._new: set[int] = set()
        self._pool_blocks: dict[int, int] = {}
        self._read_start(cupy.get_default_pinned_memory_pool(), module.PinnedMemory, session)

        def wrap(owner: Any, name: str, around: Any) -> None:
            original = vars(owner)[name]
            patches.replace(owner, name, functools.wraps(original)(lambda *a, **k: around(original, *a, **k)))

        wrap(module.PinnedMemory, "__init__", self._take_block)
        wrap(module.PinnedMemory, "__del__", self._return_block)
        wrap(pooled, "__init__", self._take_from_pool)
        wrap(pooled, "free", self._return_to_pool)
        wrap(pooled, "__del__", self._return_to_pool)
        wrap(cupy.cuda, "alloc_pinned_memory", self._allocate)

    def _read_start(self, pool: Any, block_class: type, session: Session) -> None:
        """The pool has no counters, but it refers to a dict of blocks in use and one of lists of free ones."""
        values = [value for each in gc.get_referents(pool) if isinstance(each, dict) for value in list(each.values())]
        used: list[Any] = [each for each in values if isinstance(each, block_class)]
        spare = [block for each in values if isinstance(each, list) for block in each]
        self._pool_blocks = {block.ptr: block.size for block in used + spare}
        if self._pool_blocks:
            session.pool_bytes_at_start["pinned"] = sum(block.size for block in used)
            self._log_level()

    def _log_level(self) -> None:
        core.log_memory(Kind.POOL_LEVEL, 0, Space.PINNED, 0, sum(self._pool_blocks.values()))

    def _take_block(self, original: Any, *args: Any, **kwargs: Any) -> None:
        core.call_as_allocator(functools.partial(original, *args, **kwargs))

    def _return_block(self, original: Any, block: Any) -> None:
        if self._pool_blocks.pop(getattr(block, "ptr", 0), None):
            self._log_level()
        original(block)

    def _take_from_pool(self, original: Any, memory: Any, mem: Any, pool: Any) -> None:
        original(memory, mem, pool)
        if mem.ptr not in self._pool_blocks:
            self._pool_blocks[mem.ptr] = mem.size
            self._log_level()
        self._new.add(mem.ptr)
        # CuPy's own staging buffers are asked for in Cython, where only the rounded size shows.
        core.log_memory(
            Kind.ALLOC, Allocator.POOL, Space.PINNED, mem.ptr, getattr(self._request, "size", 0) or mem.size
        )

    def _return_to_pool(self, original: Any, memory: Any) -> None:
        if memory.ptr:
            core.log_memory(
                Kind.FREE, Allocator.POOL, Space.PINNED, memory.ptr, 0 if memory.ptr in self._new else memory.size
            )
        original(memory)

    def _allocate(self, original: Any, size: int) -> Any:
        self._request.size = size
        try:
            pointer = original(size)
        finally:
            self._request.size = 0
        if pointer.ptr and not isinstance(pointer.mem, self._pooled_class):
            core.log_memory(Kind.ALLOC, Allocator.CUPY, Space.PINNED, pointer.ptr, size)
            weakref.finalize(pointer.mem, core.log_memory, Kind.FREE, Allocator.CUPY, Space.PINNED, pointer.ptr, 0)
        return pointer
