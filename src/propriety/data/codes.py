"""Valid cells that are probably slips: 99 or -9 for a missing value, and Male beside male."""

import re
import unicodedata
from collections import Counter
from collections.abc import Iterable, Iterator

import numpy as np

from propriety._base.errors import InputError, listing
from propriety._base.types import Floats

_CODE = re.compile(r"-9+|9+[89]|-?9{3,}")
# How a spreadsheet saves a number of 12 digits or more.
_SHORTENED = re.compile(r"\d[.,]\d{1,5}E\+[12]\d")


def require_whole_ids(name: str, labels: Iterable[object]) -> None:
    """Refuse ids that have lost their last digits, since different ones may now be the same."""
    if cut := [x for x in labels if isinstance(x, str) and "+" in x and _SHORTENED.fullmatch(x)]:
        raise InputError(
            f"Column {name!r} has ids that a spreadsheet has rounded ({listing(cut, 3)}), so "
            "different ids may have become one. Export it again with the column formatted as text."
        )


def spelling_notes(name: str, labels: Iterable[object]) -> Iterator[str]:
    """A note for distinct labels that differ only in case, or by a closing full stop."""
    folded = {x: unicodedata.normalize("NFKC", str(x)).casefold().rstrip(".") for x in labels}
    sizes = Counter(folded.values())
    if alike := [label for label, key in folded.items() if sizes[key] > 1]:
        yield f"{name} has separate categories that look alike: {listing(alike)}."


def _is_code(value: float) -> bool:
    return value.is_integer() and _CODE.fullmatch(str(int(value))) is not None


def extremes(values: Floats) -> set[float]:
    """As much of a partition's finite values as ``code_notes`` needs: the ends of their range."""
    if not len(values):
        return set()
    ends = {float(values.min()), float(values.max())}
    if codes := [end for end in ends if _is_code(end)]:
        rest = values[~np.isin(values, codes)]
        ends |= {float(rest.min()), float(rest.max())} if len(rest) else set()
    return ends


def code_notes(name: str, partitions: Iterable[set[float]]) -> Iterator[str]:
    """A note for a code that is over half the range from the rest, or is the one negative value."""
    values = sorted(set().union(*partitions))
    codes = [end for end in dict.fromkeys(values[:1] + values[-1:]) if _is_code(end)]
    rest = [value for value in values if value not in codes]
    for code in codes if len(rest) > 1 else []:
        low, high = rest[0], rest[-1]
        if max(code - high, low - code) > (high - low) / 2 or code < 0 <= low:
            yield (
                f"Column {name!r} has the value {code:.0f}, far from its others ({low:g} to "
                f"{high:g}). If that stands for a missing value, say so with --na "
                f"{name}={code:.0f} (na= in read_table)."
            )
