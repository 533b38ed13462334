"""The `.kprof` file: a zip of Parquet tables and a JSON manifest."""

import json
import zipfile
from dataclasses import asdict, fields
from pathlib import Path
from typing import Any, get_args, get_origin

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from gpuprof_nb.errors import FileError
from gpuprof_nb.model import totals
from gpuprof_nb.model.files import PathLike, replacing
from gpuprof_nb.model.table import Table
from gpuprof_nb.model.trace import RunInfo, Trace

FORMAT_VERSION = 1
MAGIC = b"PK"
_MANIFEST = "manifest.json"


def save(trace: Trace, path: PathLike) -> None:
    tables = {name: table.columns() for name, table in trace.tables().items()}
    manifest = {"format": "kprof", "version": FORMAT_VERSION, "tables": list(tables), "info": asdict(trace.info)}
    manifest["totals"] = list(trace.totals)
    tables |= {f"totals/{name}": totals.as_columns(table) for name, table in trace.totals.items()}
    with replacing(path) as file, zipfile.ZipFile(file, "w") as archive:
        archive.writestr(_MANIFEST, json.dumps(manifest, indent=1), zipfile.ZIP_DEFLATED)
        archive.writestr("strings.parquet", _to_parquet({"text": pa.array(trace.strings, pa.large_string())}))
        for name, columns in tables.items():
            archive.writestr(f"{name}.parquet", _to_parquet(columns))


def load(path: Path) -> Trace:
    try:
        with zipfile.ZipFile(path) as archive:
            manifest = _read_manifest(archive, path)
            strings = tuple(_read_parquet(archive, "strings")["text"].to_pylist())
            tables: dict[str, Any] = {
                name: _read_table(archive, name, type(empty))
                for name, empty in Trace().tables().items()
                if name in manifest["tables"]
            }
            stated = {name: _read_parquet(archive, f"totals/{name}") for name in manifest.get("totals", [])}
        tables["totals"] = {name: totals.from_columns(each) for name, each in stated.items()}
        trace = Trace(_read_info(manifest["info"]), strings, **tables)
        check(trace)
    except (FileError, MemoryError):
        raise
    except Exception as error:  # zipfile, zlib, json and Arrow each have errors of their own
        detail = str(error).strip("'\"").splitlines() or [type(error).__name__]
        raise FileError(f"{path} is damaged or cut short ({detail[0]}). Copy or save it again.") from error
    return trace


def _to_parquet(columns: dict[str, Any]) -> bytes:
    sink = pa.BufferOutputStream()
    pq.write_table(pa.table(columns), sink, compression="zstd")
    return bytes(sink.getvalue())


def _read_parquet(archive: zipfile.ZipFile, name: str) -> Any:
    return pq.ParquetFile(pa.BufferReader(archive.read(f"{name}.parquet"))).read(use_threads=False)


def _read_manifest(archive: zipfile.ZipFile, path: Path) -> dict[str, Any]:
    manifest = json.loads(archive.read(_MANIFEST)) if _MANIFEST in archive.namelist() else None
    if not isinstance(manifest, dict) or manifest.get("format") != "kprof":
        raise FileError(f"{path} is a zip file, but not a .kprof profile.")
    if manifest["version"] > FORMAT_VERSION:
        raise FileError(
            f"{path} has format version {manifest['version']}, and this gpuprof_nb reads up to "
            f"version {FORMAT_VERSION}. Upgrade gpuprof_nb to open it."
        )
    return manifest


def _read_info(stored: dict[str, Any]) -> RunInfo:
    known = {each.name: each.type for each in fields(RunInfo) if each.name in stored}
    for name, declared in known.items():
        if not _fits(stored[name], declared):
            raise ValueError(f"{name} has the wrong type")
    return RunInfo(**{name: stored[name] for name in known})


def _fits(value: Any, declared: Any) -> bool:
    container = get_origin(declared)
    if container is None:
        return declared is Any or isinstance(value, int | float if declared is float else declared)
    items = value.values() if isinstance(value, dict) else value
    return isinstance(value, container) and all(_fits(item, get_args(declared)[-1]) for item in items)


def _read_table(archive: zipfile.ZipFile, name: str, kind: type[Table]) -> Table:
    stored = _read_parquet(archive, name)
    wanted = [each.name for each in fields(kind) if each.name in stored.column_names]
    if any(stored[each].null_count for each in wanted):
        raise ValueError(f"{name} has gaps")
    return kind.of(stored.num_rows, **{each: stored[each].to_numpy() for each in wanted})


def check(trace: Trace) -> None:
    """Analysis indexes by these columns and follows parents, so a bad value must stop here."""
    if trace.strings[:1] != ("",) or not all(isinstance(each, str) for each in trace.strings):
        raise ValueError("its strings are incomplete")
    if not 0 < trace.info.ranks < 2**31:
        raise ValueError("its count of ranks is out of range")
    for name, stated in trace.totals.items():
        totals.check(name, stated, trace.info.ranks)
    for name, table in trace.tables().items():
        for each in fields(table):
            values, target = getattr(table, each.name), each.metadata.get("rows_of")
            limit: Any
            if target == name:
                limit = np.arange(len(table))
            else:
                limit = len(getattr(trace, target)) if target else each.metadata.get("choices")
            if limit is not None and ((values < each.metadata["default"]) | (values >= limit)).any():
                raise ValueError(f"{name}.{each.name} is out of range")
