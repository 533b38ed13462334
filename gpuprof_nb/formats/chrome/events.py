"""The parts of an event that our own files and torch.profiler's have in common."""

from typing import Any

from gpuprof_nb.formats.chrome import torch
from gpuprof_nb.formats.reading.timeline import Timeline
from gpuprof_nb.model.schema import OperationKind


def nanoseconds(microseconds: float | str) -> int:
    """The whole part is scaled as an integer, as a float has no room for a late time in nanoseconds."""
    value = float(microseconds)
    whole = int(value)
    return whole * 1000 + round((value - whole) * 1000)


def add_operation(timeline: Timeline, kind: OperationKind, event: dict[str, Any], start_ns: int, end_ns: int) -> None:
    args, name = event["args"], str(event["name"])
    columns = torch.operation(kind, name, args)
    if columns is None:
        timeline.left_out["copies of unknown direction"] += 1
        return
    timeline.operations.add(
        kind=kind,
        name=timeline.strings.id(args.get("full_name", name if kind == OperationKind.KERNEL else "")),
        correlation=args.get("correlation"),
        device=args["device"],
        stream=args["stream"],
        start_ns=start_ns,
        end_ns=end_ns,
        **columns,
    )


def add_counter(timeline: Timeline, event: dict[str, Any], time_ns: int) -> None:
    for series, value in event["args"].items():
        try:
            level = float(value)
        except (TypeError, ValueError):
            timeline.left_out["values of counters that are not numbers"] += 1
        else:
            name = timeline.strings.id(f"{event['name']} {series}".strip())
            timeline.gauges.add(name=name, time_ns=time_ns, value=level)
