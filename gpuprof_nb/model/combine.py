"""Joins the traces of processes that ran on one clock."""

from collections.abc import Sequence
from dataclasses import fields
from typing import Any

import numpy as np

from gpuprof_nb.model.table import NONE
from gpuprof_nb.model.trace import RunInfo, Strings, Trace


def combine(traces: Sequence[Trace], info: RunInfo) -> Trace:
    """Their threads become the threads of one trace, and their streams stay apart."""
    strings = Strings()
    parts: dict[str, list[dict[str, Any]]] = {name: [] for name in Trace().tables()}
    first_row = dict.fromkeys(parts, 0)
    first_stream = 0
    for trace in traces:
        string_ids = np.array([strings.id(each) for each in trace.strings])
        for name, table in trace.tables().items():
            columns = table.columns()
            for each in fields(table):
                values, target = columns[each.name], each.metadata.get("rows_of")
                if target == "strings":
                    columns[each.name] = string_ids[values]
                elif target:
                    columns[each.name] = np.where(values == NONE, NONE, values + first_row[target])
            if "stream" in columns:
                columns["stream"] = columns["stream"] + first_stream
            parts[name].append(columns)
        first_row = {name: first_row[name] + len(table) for name, table in trace.tables().items()}
        first_stream += int(trace.operations.stream.max(initial=-1)) + 1

    tables: dict[str, Any] = {}
    for name, empty in Trace().tables().items():
        joined = {
            key: np.concatenate([part[key] for part in parts[name]] or [values])
            for key, values in empty.columns().items()
        }
        if "time_ns" in joined:
            order = np.argsort(joined["time_ns"], kind="stable")
            joined = {key: values[order] for key, values in joined.items()}
        tables[name] = type(empty).of(first_row[name], **joined)
    return Trace(info, strings.frozen(), **tables)
