"""Regions, kernels, sections, marks and the like. Outside a recording they record nothing."""

import functools
import inspect
import json
import math
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, Self

from gpuprof_nb.errors import BadTypeError, BadValueError, one_of
from gpuprof_nb.model.schema import SpanKind
from gpuprof_nb.record.checks import check_amount, check_label
from gpuprof_nb.record.cuda import driver
from gpuprof_nb.record.native import core

if TYPE_CHECKING:
    from gpuprof_nb.native._core import Span

region = core.region
stage = core.stage
push_region = core.push_region
pop_region = core.pop_region

_PATTERNS = ("for", "reduce", "scan")


def kernel(
    label: str, kind: str = "for", flops: float | None = None, bytes: float | None = None, dtype: object = None
) -> "Span":
    """Treat a block as one kernel, whatever it launches: a `with` block or a decorator.

    `kind` is "for", "reduce" or "scan". `flops` and `bytes` are the work of one run of the block.
    """
    return core.detailed_span(
        SpanKind.KERNEL,
        check_label(label),
        one_of("kernel kind", kind, _PATTERNS),
        "" if dtype is None else _dtype_name(dtype),
        math.nan if flops is None else check_amount("flops", flops),
        math.nan if bytes is None else check_amount("bytes", bytes),
    )


class Section:
    """A stopwatch that may overlap regions and other sections, and start again."""

    def __init__(self, label: str) -> None:
        self._label = check_label(label)
        self._token = 0

    def start(self) -> None:
        """Start it. If it is running, that run ends here."""
        self.stop()
        self._token = core.open_span(SpanKind.SECTION, self._label)

    def stop(self) -> None:
        """Stop it, if it is running."""
        token, self._token = self._token, 0
        core.close_span(token)

    def __enter__(self) -> Self:
        self.start()
        return self

    def __exit__(self, *exception: object) -> None:
        self.stop()


def section(label: str) -> Section:
    """A stopwatch with `start()` and `stop()`, or a `with` block, that need not nest."""
    return Section(label)


def fence(label: str = "fence") -> None:
    """Wait for all work on the GPUs that this process uses."""
    with core.detailed_span(SpanKind.FENCE, check_label(label), "", "", math.nan, math.nan):
        driver.synchronize()


def mark(label: str) -> None:
    """Note a moment."""
    core.close_span(core.open_span(SpanKind.EVENT, check_label(label)))


def metadata(**values: object) -> None:
    """Store values with the profile. What JSON cannot hold is kept as its text."""
    for key, value in values.items() if core.recording() else ():
        core.log_metadata(check_label(key).replace("\0", ""), _as_json(value))


def log_flops(flops: float) -> None:
    """Add floating-point operations to the innermost open region."""
    core.log_flops(check_amount("flops", flops))


def _as_json(value: object) -> str:
    def plain(other: Any) -> object:
        return other.tolist() if type(other).__module__ == "numpy" and hasattr(other, "tolist") else str(other)

    try:
        return json.dumps(value, default=plain)
    except (TypeError, ValueError, RecursionError):
        return json.dumps(str(value))


def _dtype_name(dtype: Any) -> str:
    import numpy as np

    try:
        return str(np.dtype(dtype).name)
    except TypeError:
        name = str(dtype).removeprefix("torch.")
        if name != str(dtype) or name == "bfloat16":
            return name
        raise BadValueError(f"dtype must name a number type, such as 'f8' or 'float32', not {dtype!r}.") from None


def _decorate(span: "Span", function: Callable[..., Any]) -> Callable[..., Any]:
    if not callable(function):
        raise BadTypeError(f"Only a function can be decorated, not {type(function).__name__}.")
    if inspect.isasyncgenfunction(function):
        raise BadTypeError("An async generator cannot be decorated. Put a `with` block inside it.")

    def plain(*args: Any, **kwargs: Any) -> Any:
        with span:
            return function(*args, **kwargs)

    async def coroutine(*args: Any, **kwargs: Any) -> Any:
        with span:
            return await function(*args, **kwargs)

    def generator(*args: Any, **kwargs: Any) -> Any:
        return (yield from _TimedSteps(span, function(*args, **kwargs)))

    if inspect.iscoroutinefunction(function):
        return functools.wraps(function)(coroutine)
    return functools.wraps(function)(generator if inspect.isgeneratorfunction(function) else plain)


class _TimedSteps:
    """Times each step of a generator, and not its consumer's work in between."""

    def __init__(self, span: "Span", generator: Any) -> None:
        self.send, self.throw, self.close = span(generator.send), span(generator.throw), generator.close

    def __iter__(self) -> Self:
        return self

    def __next__(self) -> Any:
        return self.send(None)


core.set_span_helpers(_decorate, check_label)
