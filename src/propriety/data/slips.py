"""Cells that are valid but are probably not what was meant. They are pointed out, not changed."""

import re

import numpy as np

from propriety._base.errors import listing
from propriety.data.columns import Column
from propriety.data.levels import label_text

_MISSING_CODE = re.compile(r"-?9{2,}[789]?|9[78]|-[1789]|-?(7{3,}|8{3,})")


def slips(column: Column, name: str) -> list[str]:
    """Notes on a lone code such as 99 far from the other numbers, or on male beside Male."""
    if column.kind == "text":
        spellings: dict[str, list[str]] = {}
        for label in dict.fromkeys(map(label_text, column.take(slice(2000)).labels()[1])):
            spellings.setdefault(label.casefold(), []).append(repr(label))
        alike = [labels for labels in spellings.values() if len(labels) > 1]
        return [
            f"Column {name!r} has labels that differ only in case: {listing(x)}." for x in alike[:1]
        ]
    if column.kind != "number":
        return []
    values, notes = column.values, []
    for code in (np.fmax.reduce(values), np.fmin.reduce(values)):
        if _MISSING_CODE.fullmatch(f"{code:g}"):
            rest = values[(values != code) & ~np.isnan(values)]
            low, high = (rest.min(), rest.max()) if len(rest) > 4 else (code, code)
            # Far means that the gap to the rest exceeds their whole range. So is -9 among ages.
            far = max(code - high, low - code) > high - low > 0
            if far or (code < 0 <= low and high > 9):
                notes.append(
                    f"Column {name!r} has {code:g}, far from its other values. If that stands for "
                    f"a missing value, give --na '{name}={code:g}' (na= in read_table)."
                )
    return notes
