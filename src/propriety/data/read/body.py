"""From a file's rows of text to a table: which rows are data, and what its columns hold."""

import itertools
from collections.abc import Iterable, Iterator
from dataclasses import replace
from typing import TypeAlias

import numpy as np
import polars as pl

from propriety._base.errors import InputError, listing, plural
from propriety._base.limits import require_memory
from propriety._base.types import Floats, Ints
from propriety.data.columns import TextColumn
from propriety.data.numbers import possible_marks
from propriety.data.read.delimited import TextCells
from propriety.data.read.layout import TableLayout, is_value, numbered
from propriety.data.read.totals import SURE, find_totals

TOTALS = "holding totals or means"
TOO_LARGE = "scan_tables reads a file in batches."
_RULE = r"^(:?(-{3,}|={3,}):?|```\w*)$"
_SAMPLE_CELLS, _SUMMED_COLUMNS, LONG = 20_000, 16, 20_000
# Rows of data, their lines, notes on the other rows among them, and whether they are the last.
Batch: TypeAlias = tuple[pl.DataFrame, Ints, list[str], bool]


def data_rows(
    blocks: Iterable[TextCells], layout: TableLayout, blanks: bool, delimiter: str, unit: str
) -> Iterator[Batch]:
    """Each block's rows of data. ``blanks`` says whether a row of empty cells is one."""
    places = [str(place) for place in layout.places.values()]
    needed = max(layout.places.values(), default=0) + 1
    for cells, following in itertools.pairwise(itertools.chain(blocks, [None])):
        assert cells is not None
        absent = [str(j) for j in range(cells.frame.width, layout.width)]
        frame = cells.frame.with_columns(pl.lit(None, pl.String).alias(name) for name in absent)
        cells, notes = replace(cells, frame=frame), []
        if following is None and (count := _footnotes(cells, layout.width)):
            below = cells.lines[-count:][frame[-count:].to_series().is_not_null()]
            notes.append(f"Passed over {numbered(below.tolist(), unit)}, below the table.")
            cells = cells.take(slice(-count))
        frame, whole = cells.frame, cells.widths == layout.width
        if not whole.all():  # Spreadsheets may add empty cells to a row, or leave them off.
            fits = (needed <= cells.widths) & (cells.widths <= frame.width)
            whole |= fits & (_filled(frame[:, layout.width :], len(frame)) == 0)
        keep, first = np.ones(len(frame), bool), frame.to_series()
        if not whole.all() or all(frame[place].has_nulls() for place in places):
            blank = _filled(frame.select(places), len(frame)) == 0
            keep = ~blank | (whole & (blanks and layout.width > 1))
            keep |= ~whole & (_filled(frame, len(frame)) > 0)
        if cells.remarked and first.str.contains("^[#=:`]|^--").any():
            ruled = frame.select(pl.all_horizontal(pl.all().str.contains(_RULE).fill_null(True)))
            alone = first.str.starts_with("# ") & pl.Series(_filled(frame, len(frame)) == 1)
            remarks = alone | (first.str.starts_with("#") & pl.Series(~whole)) | ruled.to_series()
            if (passed := (remarks & first.is_not_null()).fill_null(False).to_numpy()).any():
                lines = cells.lines[passed].tolist()
                notes.append(f"Passed over {numbered(lines, unit)}: comments or ruled lines.")
                keep &= ~passed
        if (ragged := keep & ~whole).any():
            line, width = cells.lines[ragged][0], cells.widths[ragged][0]
            raise InputError(
                f"line {line} has {plural(width, 'cell')} where the table has "
                f"{plural(needed, 'column')}, with cells separated by {delimiter!r}. Give each row "
                "a cell for every column, and quote any cell that holds the delimiter. If the "
                "table is laid out otherwise, give --delimiter CHAR or --skip N (delimiter= or "
                "skip= in Python)."
            )
        cells = cells if keep.all() else cells.take(keep)
        yield cells.frame.select(places), cells.lines, notes, following is None


def _filled(frame: pl.DataFrame, rows: int) -> Ints:
    """The number of cells in each row that are not blank."""
    counts = frame.select(pl.sum_horizontal(pl.all().is_not_null())) if frame.width else None
    return np.zeros(rows, int) if counts is None else counts.to_series().to_numpy()


def _footnotes(cells: TextCells, width: int) -> int:
    """How many closing rows are phrases alone on their lines, set off from the table."""
    tail, count = cells.frame[-30:].rows(), 0
    for size, (first, *others) in enumerate(reversed(tail[1:] if width > 1 else []), 1):
        if any(others) or (first and " " not in first):
            break
        above = tail[-size - 1]
        short = cells.widths[-size] == 1
        if first and (short or ": " in first or not any(above) or is_value(above[0] or "")):
            count = size
    return count


def joined(batches: Iterable[Batch]) -> Batch:
    """The batches as one."""
    frames, lines, notes = [], [], []
    for frame, own, more, _ in batches:
        frames.append(frame)
        lines.append(own)
        notes += more
        # The text is in memory already, but its numbers will be gathered into arrays.
        require_memory(8 * sum(map(len, lines)) * frame.width, "it", TOO_LARGE)
    return pl.concat(frames), np.concatenate(lines), notes, True


def file_marks(frame: pl.DataFrame, delimiter: str) -> str:
    """The decimal marks that the first rows leave possible."""
    head = frame.head(max(_SAMPLE_CELLS // frame.width, 2))
    return possible_marks(pl.concat(head.get_columns()), delimiter)


def numeric_columns(columns: Iterable[TextColumn]) -> Iterator[Floats]:
    """The values of each column that starts with mostly numbers."""
    for column in columns:
        head = column.text.head(30).drop_nulls().to_list()
        if 2 * sum(map(is_value, head)) > len(head):
            yield column.values


def total_rows(
    frame: pl.DataFrame, lines: Ints, columns: Iterable[Floats], choice: str | None, unit: str
) -> tuple[list[int], list[str]]:
    """The rows that are totals of others and a note on them. If that is in doubt, it is asked."""
    numeric = list(itertools.islice(columns, _SUMMED_COLUMNS))
    # A long table is searched only if one number could be the total of its column.
    large = (np.fmax(x, 0).sum() <= 4.1 * np.fmax.reduce(x) for x in numeric)
    if not numeric or (len(frame) > LONG and not any(large)):
        return [], []
    blank = frame[:, :50].select(pl.all().is_null()).to_numpy()
    findings = find_totals(np.array(numeric).T, blank)
    rows = sorted(row for finding in findings for row in finding.rows)
    if not rows:
        return [], []
    start = listing((repr(cell) for cell in frame.row(rows[0]) if cell not in (None, "")), 3)
    where = f"{numbered(lines[rows].tolist(), unit)} ({start})"
    if choice is None and any(finding.evidence < SURE for finding in findings):
        raise InputError(
            f"{where} may hold totals or means of other rows, or only match them by chance. Give "
            "--totals drop to leave such rows out, or --totals keep if they are data (totals= in "
            "Python)."
        )
    advice = "If they are data, give --totals keep (totals= in Python)."
    return rows, [f"Passed over {where}: totals or means of other rows. {advice}"]
