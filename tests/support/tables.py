"""Finds rows in a profile's tables."""


def only(table, **wanted):
    """The one row with these values."""
    rows = table
    for column, value in wanted.items():
        rows = rows[[each == value for each in rows[column]]] if len(rows) else rows
    assert len(rows) == 1, f"{wanted} in\n{table.to_string()}"
    return rows.iloc[0]


def line_with(profile, text, inclusive=False):
    """The row of `lines()` whose source holds this text."""
    table = profile.lines(inclusive)
    rows = table[[text in source for source in table.source]]
    assert len(rows) == 1, f"{text!r} in\n{table.to_string()}"
    return rows.iloc[0]
