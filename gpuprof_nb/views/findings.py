"""Findings as a report words them."""

import math
from dataclasses import dataclass

import pandas as pd

from gpuprof_nb.analysis import units
from gpuprof_nb.analysis.places import Places
from gpuprof_nb.views.wording import printable

MOST_SHOWN = 3


@dataclass(frozen=True)
class Card:
    title: str
    where: str
    source: str
    saving: str
    message: str
    fix: str


def cards(table: pd.DataFrame, places: Places, wall_s: float) -> list[Card]:
    found = []
    for row in table.head(MOST_SHOWN).to_dict("records"):
        place = row["file"], row["line"]
        where = "" if math.isnan(row["line"]) else places.name(*place)
        saving = _saving(row["saving_s"], row["cost_s"], wall_s)
        texts = (rule_title(row["rule"]), where, places.source(*place), saving, row["message"], row["fix"])
        found.append(Card(*map(printable, texts)))
    return found


def rule_title(rule: str) -> str:
    return rule.replace("_", " ").capitalize()


def _saving(saving_s: float, cost_s: float, wall_s: float) -> str:
    if saving_s > 0:
        return f"saves {units.estimate(saving_s)}, {units.share(min(saving_s, wall_s), wall_s)}"
    return f"costs {units.duration(cost_s)}" if cost_s > 0 else ""
