"""What text cells mean as numbers. Imported only when a table holds text, since it needs Polars."""

import numpy as np
import polars as pl

from propriety._base.types import Floats
from propriety.data.columns import ParsedNumbers, truths_of

_OTHER = {".": ",", ",": "."}
_TYPOGRAPHIC = dict(zip("−－．％０１２３４５６７８９", "--.%0123456789", strict=True))
_SIGN, _TAIL = "^[+−-]?", r"([eE][+-]?\d+)?\s*%?$"
_SPACES = " '’\u00a0\u2009\u202f"
# In 1,234 the mark may be a decimal mark or group thousands.
_EITHER_WAY = rf"{_SIGN}[1-9]\d{{0,2}}[.,]\d{{3}}\s*%?$"
_CURRENCY, _UNIT = r"\p{Sc}|[A-Z]{1,2}\$|[A-Z]{3} |[kKfF]r\.? |Rs\.?", r"[\p{Sc}\p{L}°][\w/^²³. ]*"
_WITH_UNIT = rf"^[(+-]?({_CURRENCY})? ?([+-]?\d[\d.,' ]*?) ?({_UNIT})?\)?$"


def _grouped(separators: str) -> str:
    return rf"{_SIGN}[1-9]\d{{0,2}}([{separators}]\d{{3}})+"


def _votes(text: pl.Series, mark: str) -> int:
    """How many cells are numbers only if this is the decimal mark."""
    other = _OTHER[mark]
    fraction = rf"({_SIGN}\d*|{_grouped(other + _SPACES)})[{mark}]\d+{_TAIL}"
    fitting = text.str.contains(rf"{fraction}|{_grouped(other)}[{other}]\d{{3}}$")
    return int(text.filter(fitting).str.contains(_EITHER_WAY).not_().sum())


def possible_marks(cells: pl.Series, delimiter: str) -> str:
    """What a file's decimal mark may be, for a column whose own cells all read either way.

    A list such as 1,2, a month such as 01.2020 and a version such as 3.10 look like numbers, so
    only cells such as 0.25 and 1,200.5 settle the mark. The answer is that mark; or both, which
    means asking; or none, which means that a point is taken as it is and a comma is asked about.
    """
    cells = cells.filter(cells.str.contains("[.,]")).unique()
    usual = {",": ".", ";": ","}.get(delimiter)
    votes, sure, likely = {}, {}, {}
    for mark, other in _OTHER.items():
        fractions = cells.filter(cells.str.contains(rf"({_SIGN}0|{_grouped(other)})[{mark}]\d+%?$"))
        votes[mark], likely[mark] = _votes(cells, mark), len(fractions)
        sure[mark] = fractions.str.contains(r"[.,]\d+[1-9]%?$").sum()
    if usual == "." and likely["."] and not likely[","]:
        return "."
    if usual == "," and sure[","] and not likely["."]:
        return ","
    for mark, other in _OTHER.items():  # Against the delimiter's custom, more cells are needed.
        if sure[mark] > 2 and not votes[other]:
            return mark
    # Points may group thousands where commas are in numbers too, and between semicolons, which come
    # from the same countries. Between tabs they may if every cell such as 1.250 is a round number.
    commas = cells.str.contains(r"^[\d.%+−-]*\d,\d+%?$").any()
    rounded = cells.filter(cells.str.contains(_EITHER_WAY)).str.ends_with("0").mean() == 1
    foreign = usual == "," or (usual is None and rounded)
    return ".," if commas or (foreign and not sure["."]) else ""


def cast_suffices(values: Floats, marks: str) -> bool:
    """Whether a point must mark decimals in these numbers, unlike 1.250 among 750 and 980."""
    return "," not in marks if marks else not 100 <= np.fmax.reduce(values, initial=0) < 1000


def read_numbers(text: pl.Series, decimal: str | None = None, marks: str = "") -> ParsedNumbers:
    """Read numbers and percentages, or a whole column of yes and no.

    Unless ``decimal`` is given, the column's cells decide it, or else the file's ``marks`` do.
    """
    plain = text.cast(pl.Float64, strict=False)
    values = plain.to_numpy()
    if plain.null_count() == text.null_count() and cast_suffices(values, decimal or marks):
        return ParsedNumbers.plain(values)
    doubtful, shown = np.zeros(len(text), bool), None
    if decimal is None:
        marked = text.filter(text.str.contains(r"[.,]\d"))
        for cells in (marked.head(1000), marked):
            votes = {mark: _votes(cells, mark) for mark in ".,"}
            if any(votes.values()):
                decimal = shown = max(votes, key=votes.__getitem__)
                break
        else:
            decimal = _unshown_mark(text, marked.filter(marked.str.contains(_EITHER_WAY)), marks)
            if decimal is None:
                doubtful = text.str.contains(_EITHER_WAY).fill_null(False).to_numpy()
    if decimal == ",":
        # A point then groups thousands, so it is hidden from the cast.
        plain = text.str.replace_many({",": ".", ".": "_"}).cast(pl.Float64, strict=False)

    # The slow patterns run once on each distinct cell that the cast did not settle.
    odd = text.filter(plain.is_null()).drop_nulls().unique()
    truths = truths_of(odd.head(30).to_list(), plain.drop_nulls().to_numpy())
    meaning = _written_numbers(odd, decimal or ".") if truths is None else pl.Series(truths)
    if meaning.count():
        plain = plain.fill_null(text.replace_strict(odd, meaning, default=None))
    bad = (plain.is_null() & text.is_not_null()).to_numpy()
    return ParsedNumbers(plain.to_numpy(), bad, doubtful, shown, truths is not None)


def _unshown_mark(text: pl.Series, either_way: pl.Series, marks: str) -> str | None:
    """The decimal mark of a column whose only marks are like that in 1,234; None if in doubt."""
    if either_way.is_empty():
        return "."
    mark = "," if "," in either_way[0] else "."
    # A program that wrote twelve as 12,000 would not write 800 bare, so this mark groups thousands.
    bare = text.filter(text.str.contains(r"^\d+$")).str.len_bytes().max()
    if bare == 3 and either_way.str.ends_with("0").any():
        return None if marks == mark or marks + mark == "." else _OTHER[mark]
    return marks if len(marks) == 1 else "." if marks + mark == "." else None


def _written_numbers(text: pl.Series, decimal: str) -> pl.Series:
    """Numbers with grouped thousands, typographic signs and digits, or a percent sign.

    (1.5) and 1.5- are negative, as in accounts. They need their decimals: (1) and 65- are labels.
    """
    other = _OTHER[decimal]
    cell, amount = pl.col("cell"), rf"(\d[\d{other}]*[{decimal}]\d+%?)"
    negative = rf"^(?:\({amount}\)|{amount}-)$"
    return (
        text.to_frame("cell")
        .select(cell.str.replace_many(_TYPOGRAPHIC).str.replace(negative, "-${1}${2}"))
        .select(
            pl.when(cell.str.contains(rf"{_grouped(other + _SPACES)}([{decimal}]\d*)?{_TAIL}"))
            .then(cell.str.replace_all(f"[{other}{_SPACES}]", ""))
            .when(~cell.str.contains(other, literal=True))
            .then(cell)
            .str.replace(",", ".", literal=True)
            # An exponent, unlike a division by 100, gives the very float that 0.07 does.
            .str.replace(r"\s*%$", "e-2")
            .cast(pl.Float64, strict=False)
        )
        .to_series()
    )


def have_units(cells: pl.Series) -> bool:
    """Whether most of these cells are amounts such as $35,000 or 5 mg, unlike 1a and 1b, or 4th."""
    found = cells.drop_nulls().head(200).str.extract_groups(_WITH_UNIT)
    prefix, amount, suffix = found.struct.unnest()
    units = prefix.fill_null(suffix).drop_nulls()
    units = units.filter(~units.str.contains(r"^(st|nd|rd|th)\b"))
    return 2 * len(units) > len(found) and 2 * units.n_unique() <= amount.drop_nulls().n_unique()
