"""Recognising a frequency table, which would otherwise be read as a row an observation."""

from collections.abc import Sequence

import numpy as np

from propriety._base.errors import InputError
from propriety._base.types import Floats
from propriety.data.table import Table

_LONGEST = 50_000
_NAMES = ("n", "count", "freq", "frequency")  # As dplyr, pandas, R and spreadsheets call it.


def ask_about_frequencies(
    table: Table, y: Floats, unused: Sequence[str], *, captures: bool = False
) -> None:
    """Refuse rows of counts if an unused column seems to say how many each row stands for.

    In a table, the smallest counts have as many rows as each other, and the frequencies fall away
    beyond the commonest count. Tables are the usual form of ``captures``, and a mistake there is
    gross, so a steep fall or a telling name is then enough alone.
    """
    if not 2 <= len(y) <= _LONGEST:
        return
    counts, index, rows = np.unique(y, return_inverse=True, return_counts=True)
    lowest = slice(2 if captures else 3)
    level = counts[0] <= 1 and len(counts) >= 3 and (rows[lowest] == rows.max()).all()
    level = level and (np.diff(counts[lowest]) == 1).all()
    for name in unused if level or captures else ():
        if table.kind(name) != "number":
            continue
        values = table.numbers(name, strict=False)
        if not ((values >= 0) & (values == np.floor(values))).all() or values.max() < 2:
            continue
        commonest = np.bincount(index, values).argmax()
        peak, beyond = values[index == commonest], np.sort(values[index > commonest])
        numbering = len(np.unique(values)) == len(y) and np.ptp(values) < len(y)
        # The share of pairs, one row from each side, in which the larger count is the rarer.
        falls = len(beyond) and np.searchsorted(beyond, peak).mean() / len(beyond) >= 0.7
        steep = falls and not numbering and peak.mean() >= 2.5 * beyond.mean()
        if (level and falls and not numbering and values.max() > rows.max() + 1) or (
            captures and (steep or name.casefold() in _NAMES)
        ):
            raise InputError(
                f"Does column {name!r} hold frequencies? The rows look like a frequency table. If "
                f"so, add --frequency {name} (frequency={name!r}). If each row stands for one, say "
                "so with --frequency 1 (frequency=1)."
            )
