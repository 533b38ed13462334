"""The report as aligned text."""

import textwrap
import unicodedata

from gpuprof_nb.analysis.correlate import Correlated
from gpuprof_nb.views.content import Content, Listing, content

_WIDEST_CELL = 56
_PAGE_WIDTH = 110


def text_report(events: Correlated) -> str:
    return lay_out(content(events))


def lay_out(report: Content) -> str:
    width = max(len(name) for name, _ in report.facts)
    facts = "\n".join(f"  {name:<{width}}  {_printable(value)}" for name, value in report.facts)
    warnings = [
        textwrap.fill(f"Warning: {_printable(each)}", _PAGE_WIDTH, subsequent_indent="  ") for each in report.warnings
    ]
    tables = map(_table, report.sources + report.listings)
    return "\n\n".join([f"Profile of {_printable(report.title)}\n{facts}", *warnings, *tables])


def _table(listing: Listing) -> str:
    # Source is the widest and most ragged column, so it goes last.
    columns = sorted(listing.columns, key=lambda each: listing.is_source and not each.numeric)
    padded = []
    for column in columns:
        cells = [_clipped(_printable(each)) for each in (column.title, *column.cells)]
        widest = max(map(_width, cells))
        gaps = [" " * (widest - _width(each)) for each in cells]
        padded.append([gap + cell if column.numeric else cell + gap for cell, gap in zip(cells, gaps, strict=True)])
    rows = ["  " + "  ".join(row).rstrip() for row in zip(*padded, strict=True)]
    return "\n".join([_printable(listing.title), *rows, *([f"  {listing.note}"] if listing.note else [])])


def _printable(text: str) -> str:
    """A label must not move the terminal's cursor or break a row."""
    return "".join(each if each.isprintable() else repr(each)[1:-1] for each in text.expandtabs(4))


def _clipped(text: str) -> str:
    return text if len(text) <= _WIDEST_CELL else text[: _WIDEST_CELL - 1] + "…"


def _width(text: str) -> int:
    return sum(0 if unicodedata.combining(each) else 1 + (unicodedata.east_asian_width(each) in "WF") for each in text)
