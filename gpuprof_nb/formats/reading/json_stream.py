"""Walks JSON of any size, parsing one value at a time."""

import codecs
import itertools
import json
import re
from collections.abc import Iterator
from typing import Any

from gpuprof_nb.model import limits

_SPACE = re.compile(r"[\s,]*")
# Tracers that print their JSON by hand leave control characters in names unescaped.
_decode = json.JSONDecoder(strict=False).raw_decode
# An error this close to the end of the text at hand may be a number or a word that goes on.
_LONGEST_TOKEN = 64


class JsonStream:
    """Commas between the members that it walks are optional, as tracers that append events leave one at the end."""

    def __init__(self, pieces: Iterator[bytes]) -> None:
        first = next(pieces, b"")
        self._pieces = codecs.iterdecode(itertools.chain([first], pieces), json.detect_encoding(first), "replace")
        self._text, self._at, self._lines_before = "", 0, 0

    def peek(self) -> str:
        """The next character that means something; empty at the end."""
        while True:
            self._at = _SPACE.match(self._text, self._at).end()  # type: ignore[union-attr]
            if self._at < len(self._text) or not self._read_more():
                return self._text[self._at : self._at + 1]

    def value(self) -> Any:
        self.peek()
        while True:
            try:
                found, end = _decode(self._text, self._at)
            except json.JSONDecodeError as error:
                is_cut = error.pos > len(self._text) - _LONGEST_TOKEN or error.msg.startswith("Unterminated")
                if not (is_cut and self._read_more()):
                    raise ValueError(f"{error.msg}: line {self._lines_before + error.lineno} of its JSON") from None
            else:
                if end < len(self._text) - _LONGEST_TOKEN or not self._read_more():
                    self._at = end
                    return found

    def items(self, may_lack_end: bool = False) -> Iterator[Any]:
        self._expect("[")
        while self.peek() not in ("]", ""):
            yield self.value()
        if self.peek() or not may_lack_end:
            self._expect("]")

    def keys(self) -> Iterator[str]:
        """The caller reads each key's value."""
        self._expect("{")
        while self.peek() == '"':
            key = self.value()
            self._expect(":")
            yield key
        self._expect("}")

    def _expect(self, mark: str) -> None:
        if self.peek() != mark:
            line = self._lines_before + self._text.count("\n", 0, self._at) + 1
            raise ValueError(f"Expecting {mark!r}: line {line} of its JSON")
        self._at += 1

    def _read_more(self) -> bool:
        """At least doubles the text, so that a long value is parsed only a few times."""
        parts = [self._text[self._at :]]
        size = len(parts[0])
        while size <= 2 * len(parts[0]) and (piece := next(self._pieces, None)) is not None:
            parts.append(piece)
            size += len(piece)
            limits.check_size("one value in its JSON", size, limits.LARGEST_DOCUMENT)
        if len(parts) > 1:
            self._lines_before += self._text.count("\n", 0, self._at)
            self._text, self._at = "".join(parts), 0
        return len(parts) > 1
