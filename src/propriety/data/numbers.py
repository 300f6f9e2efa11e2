"""What text cells mean as numbers. Imported only when a table holds text, since it needs Polars."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np
import polars as pl

from propriety._base.polars_threads import require_polars_threads
from propriety._base.types import Array, Bools, Floats, Ints

TRUTH_WORDS = {"yes": 1.0, "no": 0.0, "true": 1.0, "false": 0.0}
# One letter is a truth value only if the whole column is: F is also a sex, and N a direction.
_TRUTH_LETTERS = ({"y": 1.0, "n": 0.0}, {"t": 1.0, "f": 0.0})

_TYPOGRAPHIC = dict(zip("−－．％０１２３４５６７８９", "--.%0123456789", strict=True))
_TAIL = r"([eE][+-]?\d+)?\s*%?$"
_SPACES = "[ '’\u00a0\u2009\u202f]"


def _grouped(separator: str) -> str:
    return rf"^[+-]?[1-9]\d{{0,2}}({separator}\d{{3}})+"


def either_way(mark: str) -> str:
    """Numbers such as 1,234, in which the mark may be a decimal mark or group thousands."""
    return rf"^[+-]?[1-9]\d{{0,2}}[{mark}]\d{{3}}\s*%?$"


def is_code(text: pl.Series) -> pl.Series:
    """Which cells read as numbers but would lose by it: 007, 12E3, and more digits than fit."""
    return text.str.contains(r"^(0\d+|\d{16,}|\d{2,}[eE]\d+)$")


def decimal_votes(text: pl.Series) -> dict[str, int]:
    """How many cells can be read only with a decimal point, and only with a decimal comma."""
    text = text.str.replace("\N{MINUS SIGN}", "-", literal=True)
    votes = {}
    for mark, other in (".,", ",."):
        plain = text.str.contains(rf"^[+-]?\d*[{mark}]\d+{_TAIL}")
        grouped = text.str.contains(rf"{_grouped(f'([{other}]|{_SPACES})')}[{mark}]\d+{_TAIL}")
        millions = text.str.contains(rf"{_grouped(f'[{other}]')}[{other}]\d{{3}}$")
        sure = (plain & ~text.str.contains(either_way(mark))) | grouped | millions
        votes[mark] = int(sure.sum())
    return votes


@dataclass(frozen=True)
class ParsedNumbers:
    """A column read as numbers.

    Attributes:
        values: The numbers, with NaN for missing and unreadable cells.
        bad: The cells that hold something other than a number.
        decimal: The decimal mark that was used, if the column has any.
        truths: How many cells are words such as ``yes`` and ``FALSE``.
        ambiguous: The first row whose value depends on a decimal mark that nothing settles.
    """

    values: Floats
    bad: Bools
    decimal: str | None
    truths: int = 0
    ambiguous: int | None = None


def read_numbers(text: pl.Series, decimal: str | None) -> ParsedNumbers:
    """Read numbers, percentages and truth values; ``decimal=None`` lets the column decide."""
    plain = text.cast(pl.Float64, strict=False)
    if decimal != "," and plain.null_count() == text.null_count():
        return ParsedNumbers(plain.to_numpy(), np.zeros(len(text), bool), decimal)

    # The slow patterns run once on each distinct cell that the plain cast did not settle.
    odd = text.filter(plain.is_null()).drop_nulls().unique()
    ambiguous = None
    if decimal is None:
        decimal = "."
        if odd.str.contains(r"\d,\d").any():
            votes = decimal_votes(text)
            decimal = "," if votes[","] > votes["."] else "."
            if not any(votes.values()):
                ambiguous = next(iter(text.str.contains(either_way(",")).arg_true()), None)
    if decimal == ",":
        # A point can only group thousands here, so the plain cast must not see it.
        swapped = text.str.replace_many({",": ".", ".": "_"})
        plain = swapped.cast(pl.Float64, strict=False)
        odd = text.filter(plain.is_null()).drop_nulls().unique()

    words = odd.str.to_lowercase()
    truth = dict(TRUTH_WORDS)
    for letters in _TRUTH_LETTERS:
        if words.is_in(list(letters)).all():
            truth |= letters
    truths = words.replace_strict(truth, default=None, return_dtype=pl.Float64)
    meaning = _written_numbers(odd, decimal).fill_null(truths)
    if meaning.null_count() < len(meaning):
        plain = plain.fill_null(text.replace_strict(odd, meaning, default=None))
    return ParsedNumbers(
        plain.to_numpy(),
        (plain.is_null() & text.is_not_null()).to_numpy(),
        decimal,
        int(text.is_in(odd.filter(truths.is_not_null()).implode()).sum()),
        ambiguous,
    )


def _written_numbers(text: pl.Series, decimal: str) -> pl.Series:
    """Numbers with grouped thousands, typographic signs and digits, or a percent sign.

    (1.5) and 1.5- are negative, as in accounts. They need their decimals: (1) and 65- are labels.
    """
    other = "," if decimal == "." else "."
    separator = f"([{other}]|{_SPACES})"
    cell, amount = pl.col("cell"), rf"(\d[\d{other}]*[{decimal}]\d+%?)"
    negative = rf"^(?:\({amount}\)|{amount}-)$"
    return (
        text.to_frame("cell")
        .select(cell.str.replace_many(_TYPOGRAPHIC).str.replace(negative, "-${1}${2}"))
        .select(
            pl.when(cell.str.contains(rf"{_grouped(separator)}([{decimal}]\d*)?{_TAIL}"))
            .then(cell.str.replace_all(separator, ""))
            .when(~cell.str.contains(other, literal=True))
            .then(cell)
            .str.replace(",", ".", literal=True)
            # An exponent, unlike a division by 100, gives the very float that 0.07 does.
            .str.replace(r"\s*%$", "e-2")
            .cast(pl.Float64, strict=False)
        )
        .to_series()
    )


def as_text(cells: Iterable[Any]) -> pl.Series:
    """Cells as stripped text, in which the blank ones are missing."""
    require_polars_threads()
    return pl.Series(cells, dtype=pl.String).rename("").str.strip_chars().replace("", None)


def in_order(text: pl.Series, levels: Iterable[str]) -> pl.Series:
    """Text that remembers the order of its categories."""
    return text.cast(pl.Enum(as_text(list(levels)).drop_nulls().unique(maintain_order=True)))


def encode(text: pl.Series) -> tuple[Ints, list[str]]:
    """Codes, with -1 for missing, and the labels that occur, in order."""
    require_polars_threads()
    labels: list[str] = text.drop_nulls().unique().sort().to_list()
    codes: Array = (
        text.cast(pl.String).cast(pl.Enum(labels)).to_physical().cast(pl.Int64).fill_null(-1)
    ).to_numpy()
    folded = [label.lower() for label in labels]
    if set(folded) <= TRUTH_WORDS.keys():  # Yes and YES are one answer.
        words = sorted(set(folded))
        merged = np.array([*map(words.index, folded), -1])
        return merged[codes], [labels[folded.index(word)] for word in words]
    return codes, labels
