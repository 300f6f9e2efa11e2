"""Recognising a frequency table, which would otherwise be read as a row an observation."""

from collections.abc import Sequence

import numpy as np

from propriety._base.errors import InputError
from propriety._base.types import Floats, Ints
from propriety.data.table import Table

_LONGEST = 50_000
_NAMES = ("n", "count", "freq", "frequency")  # As dplyr, pandas, R and spreadsheets call it.


def frequency_question(name: str) -> InputError:
    """The refusal of rows whose column of this name may say how many each stands for."""
    return InputError(
        f"Does column {name!r} hold frequencies? The rows look like a frequency table. If "
        f"so, add --frequency {name} (frequency={name!r}). If each row stands for one, say "
        "so with --frequency 1 (frequency=1)."
    )


def numbers_the_rows(values: Floats) -> bool:
    """Whether whole numbers are distinct and consecutive, as row numbers are."""
    return bool(len(np.unique(values)) == len(values) > np.ptp(values))


def ask_about_frequencies(
    table: Table, y: Floats, unused: Sequence[str], *, captures: bool = False
) -> None:
    """Refuse rows of counts if an unused column seems to say how many each row stands for.

    A full table has as many rows for each of its smallest counts. A table with gaps is looked for
    only among ``captures``, for which tables are the usual form and a mistake is gross.
    """
    if not 2 <= len(y) <= _LONGEST:
        return
    counts, index, rows = np.unique(y, return_inverse=True, return_counts=True)
    run = 2 if captures else 3
    full = len(counts) >= run and counts[run - 1] <= run and (rows[:run] == rows.max()).all()
    for name in unused if full or captures else ():
        if table.kind(name) != "number":
            continue
        values = table.numbers(name, strict=False)
        whole = ((values >= 0) & (values == np.floor(values))).all()
        if whole and _fall_away(values, index, bool(full), captures and name.casefold() in _NAMES):
            raise frequency_question(name)


def _fall_away(values: Floats, rank: Ints, full: bool, named: bool) -> bool:
    """Whether values shrink beyond the commonest count, given the ``rank`` of each row's count."""
    commonest = np.bincount(rank, values).argmax()
    peak, beyond = values[rank == commonest], np.sort(values[rank > commonest])
    if not len(beyond) or peak.mean() < 1.2 * beyond.mean():
        return False
    if named or numbers_the_rows(values):
        return named
    # Of the pairs with a row from each side, the share in which the larger count is the rarer.
    falls = np.searchsorted(beyond, peak).mean() / len(beyond) >= 0.7
    if full:
        return bool(falls)
    # A table has gaps only where its frequencies come down to nothing.
    error = values.std() * np.sqrt(1 / len(peak) + 1 / len(beyond))
    steep = falls and peak.mean() >= 2 * beyond.mean()
    return bool(values.min() in (1, 2) and (steep or peak.mean() - beyond.mean() > 3 * error))
