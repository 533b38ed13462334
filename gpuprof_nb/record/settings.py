"""`kp.settings`: one registry, read by the magics and the docs too."""

import os
import re
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from gpuprof_nb.errors import BadValueError, UnknownSettingError, one_of, unknown
from gpuprof_nb.record import registry

REPORTS = ("full", "cdn", "static", "text")
_SMALLEST_CAP = 1 << 20


@dataclass(frozen=True)
class Setting:
    default: object
    parse: Callable[[Any, Any], object]  # from the given value and the one that it overrides
    description: str
    choices: tuple[str, ...] = ()  # where there are few, for the panel to list


def _parse_size(given: object, _: object) -> int:
    match = re.fullmatch(r"\s*(\d+(?:\.\d*)?(?:e\+?\d\d?)?)\s*(?:([kmgt])(i)?)?b?\s*", str(given), re.IGNORECASE)
    if match:
        number, prefix, binary = match.groups()
        size = float(number) * (1024 if binary else 1000) ** " kmgt".index((prefix or " ").lower())
        if _SMALLEST_CAP <= size < 2**62:
            return int(size)
    raise BadValueError(f"max_memory must be a size of at least 1 MiB, such as '500 MB', not {given!r}.")


def _parse_path(given: object, _: object) -> str:
    path = os.path.expanduser(given) if isinstance(given, str | os.PathLike) else None
    if not isinstance(path, str) or (path and not os.path.isfile(path)):
        raise BadValueError(f"cupti_library must be the path of a libcupti file, not {given!r}.")
    return path


SETTINGS = {
    "components": Setting(
        registry.PRESETS["default"], registry.select, "What to measure: components and presets, or `+name` and `-name`."
    ),
    "report": Setting(
        "full",
        lambda given, _: one_of("report", str(given).strip().lower(), REPORTS),
        "How a notebook shows a profile: with BokehJS inside, with BokehJS from its CDN, without charts, or as text.",
        REPORTS,
    ),
    "max_memory": Setting(1 << 30, _parse_size, "The most memory that a recording's events may take."),
    "cupti_library": Setting("", _parse_path, "The libcupti to use, in place of the one that is loaded or installed."),
}


class Settings:
    """Settings as attributes. `del` gives one back to the environment and its default."""

    def __init__(self) -> None:
        object.__setattr__(self, "_chosen", {})

    def __getattr__(self, name: str) -> Any:
        setting = _setting(name)
        if name in self._chosen:
            return self._chosen[name]
        variable = f"KPROFILE_{name.upper()}"
        if not os.environ.get(variable, "").strip():
            return setting.default
        try:
            return setting.parse(os.environ[variable], setting.default)
        except BadValueError as error:
            raise BadValueError(f"{variable}: {error}") from None

    def __setattr__(self, name: str, value: object) -> None:
        setting = _setting(name)
        try:
            current = getattr(self, name)
        except BadValueError:  # a bad variable must not stop the user from overriding it
            current = setting.default
        self._chosen[name] = setting.parse(value, current)

    def __delattr__(self, name: str) -> None:
        _setting(name)
        self._chosen.pop(name, None)

    def __dir__(self) -> list[str]:
        return list(SETTINGS)

    def __repr__(self) -> str:
        return "\n".join(f"{name} = {getattr(self, name)!r}" for name in SETTINGS)


def _setting(name: str) -> Setting:
    if name not in SETTINGS:
        raise UnknownSettingError(unknown("setting", name, SETTINGS))
    return SETTINGS[name]


settings = Settings()
