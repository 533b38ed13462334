"""A script that prints an OTF2 archive as lines of JSON: its definitions, and then batches of events.

It runs in a process of its own, and imports nothing of ours: the C library can crash or spin on a damaged file.
"""

import faulthandler
import json
import sys
from typing import Any

import _otf2
import otf2

_BATCH = 20_000
_STALLED_S = 120
_FIELDS = {"DOUBLE": "floating_point", "UINT64": "unsigned_int", "INT64": "signed_int"}


def main(anchor: str) -> None:
    faulthandler.dump_traceback_later(_STALLED_S, exit=True)
    with otf2.reader.open(anchor) as archive:
        handle, definitions = archive.handle, archive.definitions
        _print(_described(handle, definitions))
        for each in definitions.locations:
            _otf2.Reader_SelectLocation(handle, each._ref)
        _otf2.Reader_OpenDefFiles(handle)
        _otf2.Reader_OpenEvtFiles(handle)
        for each in definitions.locations:
            if each.number_of_events:
                _Location(definitions).read(handle, each)
    _print({"end": True})


def _print(line: dict[str, Any]) -> None:
    faulthandler.cancel_dump_traceback_later()  # the reader of the pipe may take its time
    print(json.dumps(line))
    faulthandler.dump_traceback_later(_STALLED_S, exit=True)


def _described(handle: Any, definitions: Any) -> dict[str, Any]:
    def process(group: Any) -> int:
        return int(
            (group.creating_location_group or group)._ref
            if _name(group.location_group_type) == "ACCELERATOR"
            else group._ref
        )

    def members(metric: Any) -> list[Any]:
        kind = getattr(metric, "metric_class", metric)
        return [(each.name, each.unit, _name(each.metric_mode).startswith("ABSOLUTE")) for each in kind.members]

    return {
        "creator": _otf2.Reader_GetCreator(handle) or "",
        "properties": {name: _otf2.Reader_GetProperty(handle, name) for name in _otf2.Reader_GetPropertyNames(handle)},
        "processes": [(each._ref, each.name) for each in definitions.location_groups if process(each) == each._ref],
        "locations": [
            (each._ref, each.name, _name(each.type), process(each.group), each.number_of_events)
            for each in definitions.locations
        ],
        "threads": [
            (each.location._ref, each.value) for each in definitions.location_properties if each.name == "thread"
        ],
        "regions": [
            (
                each._ref,
                each.name,
                each.canonical_name,
                each.description,
                _name(each.region_role),
                _name(each.paradigm),
                each.source_file,
                each.begin_line_number,
            )
            for each in definitions.regions
        ],
        "metrics": [(each._ref, members(each)) for each in definitions.metrics],
    }


def _name(choice: Any) -> str:
    return str(choice).rpartition(".")[2]


class _Location:
    """Pairs each event that opens something with the one that closes it."""

    def __init__(self, definitions: Any) -> None:
        self._definitions, self._clock = definitions, definitions.clock_properties
        self._attributes = {
            each._ref: each.name for each in definitions.attributes if each.name.startswith("gpuprof_nb::")
        }
        self._open: list[list[Any]] = []
        self._copying: dict[tuple[int, int], list[Any]] = {}
        self._found: dict[str, list[Any]] = {name: [] for name in ("regions", "copies", "levels", "edges")}
        self._used = self._entered = self._last_ns = 0

    def read(self, handle: Any, location: Any) -> None:
        reader = _otf2.Reader_GetEvtReader(handle, location._ref)
        if not reader:
            raise ValueError(f"the events of {location.name!r} are missing")
        # These hold the location's clock corrections, and its own numbers for regions.
        if local := _otf2.Reader_GetDefReader(handle, location._ref):
            _otf2.Reader_ReadAllLocalDefinitions(handle, local)
            _otf2.Reader_CloseDefReader(handle, local)
        callbacks = _otf2.EvtReaderCallbacks_New()
        handlers = {name: self._handler(each) for name, each in self._handlers().items()}
        for name, handler in handlers.items():
            getattr(_otf2, f"EvtReaderCallbacks_Set{name}Callback")(callbacks, handler)
        _otf2.EvtReader_SetCallbacks(reader, callbacks, None)
        left = location.number_of_events
        while left > 0:
            count = _otf2.EvtReader_ReadEvents(reader, min(_BATCH, left))
            if not count:
                raise ValueError(f"{location.name!r} lacks {left:,} of its events")
            left -= count
            unclosed = 0 if left else len(self._open)
            for _ in range(unclosed):
                self._leave(self._last_ns, None)
            _print(
                {
                    "location": location._ref,
                    "read": count,
                    "unused": count - self._used,
                    "unclosed": unclosed,
                    **self._found,
                }
            )
            self._used, self._found = 0, {name: [] for name in self._found}
        _otf2.EvtReaderCallbacks_Delete(callbacks)
        _otf2.Reader_CloseEvtReader(handle, reader)

    def _handlers(self) -> dict[str, Any]:
        contexts = self._definitions.calling_contexts
        return {
            "Enter": self._enter,
            "Leave": self._leave,
            "CallingContextEnter": lambda time, given, context, _: self._enter(
                time, given, contexts[context].region._ref
            ),
            "CallingContextLeave": self._leave,
            "RmaGet": lambda *event: self._copy(True, *event),
            "RmaPut": lambda *event: self._copy(False, *event),
            "RmaOpCompleteBlocking": self._copied,
            "RmaOpCompleteNonBlocking": self._copied,
            "Metric": self._metric,
            **dict.fromkeys(("ProgramBegin", "ProgramEnd"), lambda time, *_: self._found["edges"].append(time)),
            **dict.fromkeys(("RmaWinCreate", "RmaWinDestroy"), lambda *_: None),
        }

    def _handler(self, handle_event: Any) -> Any:
        offset, resolution = self._clock.global_offset, self._clock.timer_resolution

        def handler(location: int, ticks: int, position: int, data: None, attributes: Any, *details: Any) -> None:
            self._used, self._last_ns = self._used + 1, (ticks - offset) * 10**9 // resolution
            handle_event(self._last_ns, attributes, *details)

        return handler

    def _given(self, attributes: Any) -> dict[str, Any]:
        given = {}
        for index in range(
            _otf2.AttributeList_GetNumberOfElements(attributes) if self._attributes and attributes else 0
        ):
            attribute, kind, value = _otf2.AttributeList_GetAttributeByIndex(attributes, index)
            is_text = kind == otf2.Type.STRING
            name = self._attributes[attribute].partition("::")[2]
            number = value.float64 if kind == otf2.Type.DOUBLE else value.uint64
            given[name] = str(self._definitions.strings[value.stringRef]) if is_text else number
        return given

    def _enter(self, time: int, attributes: Any, region: int) -> None:
        self._entered += 1
        self._open.append(
            [region, time, self._entered, self._open[-1][2] if self._open else 0, self._given(attributes)]
        )

    def _leave(self, time: int, *_: Any) -> None:
        if self._open:
            self._found["regions"].append([time, *self._open.pop()])
        else:
            self._used -= 1

    def _copy(self, gets: bool, time: int, attributes: Any, window: int, remote: int, size: int, match: int) -> None:
        group = self._definitions.rma_wins[window].comm.group
        if _name(group.paradigm) in ("CUDA", "HIP", "OPENCL") and remote < len(group.members):
            self._copying[window, match] = [time, gets, group.members[remote]._ref, size, self._given(attributes)]
        else:
            self._used -= 1

    def _copied(self, time: int, attributes: Any, window: int, match: int) -> None:
        if (window, match) in self._copying:
            self._found["copies"].append([time, *self._copying.pop((window, match))])
        else:
            self._used -= 1

    def _metric(self, time: int, attributes: Any, metric: int, types: list[Any], values: list[Any]) -> None:
        members = getattr(kind := self._definitions.metrics[metric], "metric_class", kind).members
        scaled = [
            getattr(value, _FIELDS[_name(member.value_type)])
            * (10.0 if member.base == otf2.Base.DECIMAL else 2.0) ** member.exponent
            for member, value in zip(members, values, strict=True)
        ]
        self._found["levels"].append([time, metric, scaled])


if __name__ == "__main__":
    main(sys.argv[1])
