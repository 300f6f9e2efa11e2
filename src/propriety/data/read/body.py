"""From a file's rows of text to a table: which rows are data, and what its columns hold."""

import itertools
from collections.abc import Iterable, Iterator
from dataclasses import replace

import numpy as np
import polars as pl

from propriety._base.errors import InputError, listing, plural
from propriety._base.threads import require_memory
from propriety._base.types import Floats, Ints
from propriety.data.columns import TextColumn
from propriety.data.numbers import possible_marks
from propriety.data.read.delimited import Cells
from propriety.data.read.layout import TableLayout, is_value, passed_over
from propriety.data.read.totals import SURE, find_totals

TOO_LARGE = "scan_tables reads a file in batches."
_RULE = r"^(:?(-{3,}|={3,}):?|```\w*)$"
_SAMPLE_CELLS, _SUMMED_COLUMNS, _LONG = 20_000, 16, 20_000


def data_rows(
    blocks: Iterable[Cells], layout: TableLayout, header: bool, delimiter: str, unit: str
) -> Iterator[tuple[Cells, list[str], bool]]:
    """Each block's rows of data, notes on its other rows, and whether it is the last."""
    places = [str(place) for place in layout.places.values()]
    needed = max(layout.places.values(), default=0) + 1
    for cells, following in itertools.pairwise(itertools.chain(blocks, [None])):
        assert cells is not None
        absent = [str(j) for j in range(cells.frame.width, layout.width)]
        frame = cells.frame.with_columns(pl.lit(None, pl.String).alias(name) for name in absent)
        cells, notes = replace(cells, frame=frame), []
        if following is None and (count := _footnotes(cells, layout.width)):
            below = cells.lines[-count:][frame[-count:].to_series().is_not_null()]
            notes.append(f"{passed_over(below.tolist(), unit)}, below the table.")
            cells = cells.take(slice(-count))
        frame, whole = cells.frame, cells.widths == layout.width
        if not whole.all():  # Spreadsheets may add empty cells to a row, or leave them off.
            fits = (needed <= cells.widths) & (cells.widths <= frame.width)
            whole |= fits & (_filled(frame[:, layout.width :], len(frame)) == 0)
        keep, first = np.ones(len(frame), bool), frame.to_series()
        if not whole.all() or all(frame[place].has_nulls() for place in places):
            blank = _filled(frame.select(places), len(frame)) == 0
            # In a grid, a row of empty cells is a row of missing sites.
            keep = ~blank | (whole & (not header and layout.width > 1))
            keep |= ~whole & (_filled(frame, len(frame)) > 0)
        if first.str.contains("^[#=:`]|^--").any():
            ruled = frame.select(pl.all_horizontal(pl.all().str.contains(_RULE).fill_null(True)))
            alone = first.str.starts_with("# ") & pl.Series(_filled(frame, len(frame)) == 1)
            remarks = alone | (first.str.starts_with("#") & pl.Series(~whole)) | ruled.to_series()
            if (passed := (remarks & first.is_not_null()).fill_null(False).to_numpy()).any():
                lines = cells.lines[passed].tolist()
                notes.append(f"{passed_over(lines, unit)}: comments or ruled lines.")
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
        cells = replace(cells, frame=frame.select(places))
        yield cells if keep.all() else cells.take(keep), notes, following is None


def _filled(frame: pl.DataFrame, rows: int) -> Ints:
    """The number of cells in each row that are not blank."""
    counts = frame.select(pl.sum_horizontal(pl.all().is_not_null())) if frame.width else None
    return np.zeros(rows, int) if counts is None else counts.to_series().to_numpy()


def _footnotes(cells: Cells, width: int) -> int:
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


def joined(
    batches: Iterable[tuple[Cells, list[str], bool]],
) -> Iterator[tuple[Cells, list[str], bool]]:
    """The batches as one."""
    every, notes, size = [], [], 0
    for cells, more, _ in batches:
        every.append(cells)
        notes += more
        # The text is in memory already, but its numbers will be gathered into arrays.
        size += 8 * cells.frame.height * cells.frame.width
        require_memory(size, "it", TOO_LARGE)
    lines = np.concatenate([cells.lines for cells in every])
    yield Cells(pl.concat(cells.frame for cells in every), lines, lines), notes, True


def file_marks(frame: pl.DataFrame, delimiter: str) -> str:
    """The decimal marks that the first rows leave possible."""
    head = frame.head(max(_SAMPLE_CELLS // frame.width, 2))
    return possible_marks(pl.concat(head.get_columns()), delimiter)


def total_rows(
    cells: Cells, columns: list[TextColumn], choice: str | None, unit: str
) -> tuple[list[int], list[str]]:
    """The rows that are totals of others and a note on them. If that is in doubt, it is asked."""
    numeric: list[Floats] = []
    for column in columns:
        head = column.text.head(30).drop_nulls().to_list()
        if len(numeric) < _SUMMED_COLUMNS and 2 * sum(map(is_value, head)) > len(head):
            numeric.append(column.values)
    # A long table is searched only if one number could be the total of its column.
    searched = len(cells.lines) <= _LONG or any(
        np.sum(x, where=x > 0) <= 4.1 * np.fmax.reduce(x) for x in numeric
    )
    if not numeric or not searched:
        return [], []
    blank = cells.frame[:, :50].select(pl.all().is_null()).to_numpy()
    findings = find_totals(np.array(numeric).T, blank)
    rows = sorted(row for finding in findings for row in finding.rows)
    if not rows:
        return [], []
    start = listing((repr(cell) for cell in cells.frame.row(rows[0]) if cell), 3)
    lines = cells.lines[rows].tolist()
    if choice is None and any(finding.evidence < SURE for finding in findings):
        raise InputError(
            f"{unit}{'s' * (len(rows) > 1)} {listing(lines)} ({start}) may hold totals or means of "
            "other rows, or only match them by chance. Give --totals drop to leave such rows out, "
            "or --totals keep if they are data (totals= in Python)."
        )
    advice = "If they are data, give --totals keep (totals= in Python)."
    return rows, [f"{passed_over(lines, unit)} ({start}): totals or means of other rows. {advice}"]
