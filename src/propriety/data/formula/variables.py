"""Whether a column in a formula is a quantity or a set of categories."""

import re
from collections import Counter
from collections.abc import Sequence
from typing import Literal, NamedTuple

from propriety._base.errors import InputError, listing
from propriety.data.table import Table

_MOST_EXAMINED = 2000
_CURRENCY = r"[A-Z]{0,2}[$£€¥₹₩₽₺₪₫฿₦]|USD|EUR|GBP|CHF|JPY|CAD|AUD|INR|CNY|kr\.?|Rs\.?"
_AMOUNT = re.compile(
    rf"[-(]?(?P<before>{_CURRENCY})?\s*(?P<number>[-+]?[.,]?\d[\d.,'’\s]*?)\s*"
    r"(?P<after>[^\d\s.,+:)-][^\d]{0,15}\d?|)\)?"
)
_ORDINALS = ("st", "nd", "rd", "th")


class Holding(NamedTuple):
    """What one partition of a column holds, with its labels if they are free text."""

    kind: Literal["numbers", "words", "nothing"]
    labels: Sequence[str] = ()


def holding(table: Table, name: str) -> Holding:
    """Look at one partition of a column."""
    kind = table.kind(name)
    if kind == "empty":
        return Holding("nothing")
    if table.is_categorical(name):
        return Holding("words")
    if kind == "time":
        raise InputError(
            f"Column {table.resolve(name)!r} holds dates. Give a trend as a column of numbers, or "
            f"write C({name}) for an effect of each date."
        )
    if kind == "number":
        return Holding("numbers")
    labels = table.labels(name)[1][:_MOST_EXAMINED]
    if kind != "text":
        folded = {label.casefold() for label in labels}
        if folded <= {"true", "false"} or any(c.isdigit() for label in folded for c in label):
            return Holding("numbers")
    return Holding("words", labels)


def is_factor(name: str, partitions: Sequence[Holding]) -> bool:
    """Whether the whole column is categories. Amounts written with units could be either."""
    kinds = {part.kind for part in partitions}
    # Numbers anywhere make it numeric, so that stray text is refused and not coded.
    if "words" not in kinds or "numbers" in kinds:
        return False
    if found := _amounts(sorted({label for part in partitions for label in part.labels})):
        raise InputError(
            f"Column {name!r} holds amounts with a unit or currency, such as "
            f"{listing(map(repr, found[:3]))}. For a quantity, leave only the numbers in its "
            f"cells, all in one unit. For a separate effect of each value, write C({name})."
        )
    return True


def _amounts(labels: list[str]) -> list[str]:
    """The labels that are numbers with a unit, if most are and some unit recurs.

    Two labels give the same fit either way. Ranks (4th), and codes in which one number takes
    several letters (2A, 2B), are no amounts.
    """
    matches = [found for label in labels if (found := _AMOUNT.fullmatch(label.strip()))]
    matches = [m for m in matches if (m["before"] or m["after"]) and m["after"] not in _ORDINALS]
    units = Counter((m["before"], m["after"]) for m in matches)
    lettered = all(len(m["after"]) == 1 and m["after"].isalpha() for m in matches)
    coded = lettered and len({m["number"] for m in matches}) < len(matches)
    if len(labels) < 3 or 2 * len(matches) <= len(labels) or max(units.values()) < 2 or coded:
        return []
    return [m.string for m in matches]
