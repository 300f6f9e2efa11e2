"""Rows that sum or summarise other rows. Arithmetic tells them, whatever they are called."""

import contextlib
import functools
import warnings

import numpy as np

from propriety._base.errors import InputError, listing
from propriety._base.types import Bools, Floats, Ints
from propriety.data.alignment import index_of
from propriety.data.columns import TextColumn, first_cells, is_value
from propriety.data.margins import every_margin, margin
from propriety.data.sums import DOUBTFUL, SURE, Finding, Numbers, strongest
from propriety.data.table import Table

TOTALS = "holding totals or means"
# Of many batches some add up by chance, and a question would stop the stream.
_IN_A_BATCH = "drop if sure"
_SUMMED_COLUMNS, _LONG = 16, 20_000


def total_rows(table: Table, choice: str | None) -> tuple[Bools, list[str]]:
    """The rows that are totals of others and a note on them. If that is in doubt, it is asked."""
    totals = np.zeros(len(table), bool)
    if choice == "keep":
        return totals, []
    numeric, names = _columns(table)
    values = list(numeric.values())
    if not values or (len(table) > _LONG and not any(map(_may_hold_its_total, values))):
        return totals, []
    blank = functools.cache(lambda: np.column_stack([*map(table.missing, names)]))
    labels = functools.cache(lambda: _labels(table, names, numeric))
    cells = np.array(values).T
    cells[np.abs(cells) > 1e100] = np.nan  # An infinite sum would match an infinite cell.
    findings, unexplained = _find_totals(Numbers(cells, blank, labels))
    option = "--totals {} (totals= in Python)"
    option = option if table.source else "pr.io.Table.of(frame, totals='{}')"
    if unexplained.evidence > SURE - 1 and choice != _IN_A_BATCH:
        raise InputError(
            f"{table.where(list(unexplained.rows))} seems to be the total of rows that have their "
            "own subtotals among them, but those cannot be told from the rest. Delete the total "
            f"and the subtotals, or give {option.format('keep')} if all the rows are data."
        )
    if choice == _IN_A_BATCH:
        findings = [x for x in findings if x.evidence >= SURE and _named_apart(table, names, x)]
    if table.source is None and choice is None:  # Simulated frames add up by chance now and then.
        findings = [x for x in findings if x.evidence >= SURE or _named_apart(table, names, x)]
    if not (rows := sorted(row for finding in findings for row in finding.rows)):
        return totals, []
    shown = (repr(table.cell(n, rows[0])) for n in names if not table.missing(n)[rows[0]])
    where, totals[rows] = f"{table.where(rows)} ({listing(shown, 3)})", True
    if choice is None and any(finding.evidence < SURE for finding in findings):
        raise InputError(
            f"{where} may hold totals or means of other rows, or only match them by chance. Give "
            f"{option.format('drop')} to leave such rows out, or {option.format('keep')} if they "
            "are data."
        )
    advice = f"If they are data, give {option.format('keep')}."
    return totals, [f"Passed over {where}: totals or means of other rows. {advice}"]


def _find_totals(table: Numbers) -> tuple[list[Finding], Finding]:
    """Statistics, totals, subtotals and margins; and any total whose subtotals were not found."""
    rows = np.flatnonzero(~np.isnan(table.values).all(axis=1))
    with warnings.catch_warnings(action="ignore"):  # NumPy warns of columns with no numbers.
        summary = table.statistics(rows)
        rows = rows[: len(rows) - len(summary.rows)]
        nested, unexplained = _nested_totals(table, rows)
        findings = _with_margins(table, rows, nested)
    likely = [finding for finding in (summary, *findings) if finding.evidence >= DOUBTFUL]
    return likely, Finding() if findings else unexplained


def _nested_totals(table: Numbers, rows: Ints) -> tuple[Finding, Finding]:
    """The best case for a total and its subtotals, and for a total whose subtotals are not found.

    Rows that hold their own subtotals add up to twice their total, and so on.
    """
    whole, partial = [], []
    for levels in (1, 2, 3):
        left, found = rows, Finding()
        for times in range(levels, 0, -1):
            level = table.sums(left, times)
            if found.rows and times == 1 and (apart := margin(table, left)).evidence >= DOUBTFUL:
                level = strongest([level, apart])
            if not level.rows:
                partial.append(found)
                break
            found, left = found + level, np.setdiff1d(left, level.rows)
        else:
            whole.append(found)
    return strongest(whole), strongest(found for found in partial if len(found.rows) == 1)


def _with_margins(table: Numbers, rows: Ints, nested: Finding) -> list[Finding]:
    """The margins, and the ``nested`` totals unless those are only some of the margins' rows."""
    margins = list(every_margin(table, rows))
    if nested.evidence >= DOUBTFUL and {*nested.rows} - {*sum(margins, Finding()).rows}:
        sure = nested.evidence >= SURE and len(nested.rows) > 1
        return [nested, *every_margin(table, np.setdiff1d(rows, nested.rows), sure)]
    if len(margins) == 1 and {*margins[0].rows} == {*nested.rows}:
        return [strongest([nested, *margins])]
    return margins


def as_a_batch(table: Table) -> Table:
    """The table, of which only sure totals are to be left out unless the user has said."""
    return table if table.totals else table._like(table._columns, totals=_IN_A_BATCH)


def _columns(table: Table) -> tuple[dict[str, Floats], list[str]]:
    """The first columns that start with mostly numbers, and the first names of any kind."""
    numeric, names = dict[str, Floats](), []
    for name, column in table._columns.items():
        with contextlib.suppress(InputError):  # A column that cannot be read may be of no use.
            head = first_cells(column, 30)
            cells = head.cells[~head.missing]
            valued = (
                len(cells) if cells.dtype.kind in "biuf" else sum(map(is_value, map(str, cells)))
            )
            if 2 * valued > len(cells) and name not in table.index_names:
                numeric[name] = table._column(name).values
            names.append(name)
        if len(numeric) == _SUMMED_COLUMNS:
            break
    return numeric, names[:50]


def _labels(table: Table, names: list[str], numeric: dict[str, Floats]) -> Floats:
    """The columns that may group the rows, as numbers. Hashing is quicker than listing labels."""
    words = [table._column(name) for name in names if name not in numeric][:_SUMMED_COLUMNS]
    codes = [x.text.hash().to_numpy() >> 12 for x in words if isinstance(x, TextColumn)]
    return np.array([*codes, *(np.nan_to_num(x, nan=-1) for x in numeric.values())], float)


def _may_hold_its_total(values: Floats) -> bool:
    """With two levels of subtotals, a column sums to four times its largest number."""
    most = 4.1 * np.fmax.reduce(values)
    return most > 0 and all(np.fmax(part, 0).sum() <= most for part in (values[:_LONG], values))


def _named_apart(table: Table, names: list[str], finding: Finding) -> bool:
    """Whether a column or index of words gives these rows labels that no other row has."""
    labels, rows = [table[name] for name in names if table.holds_text(name)], [*finding.rows]
    if (index := index_of(table)) is not None and index.dtype.kind == "O":
        labels.append(index.to_numpy())
    return any(set(own[rows]).isdisjoint(np.delete(own, rows)) for own in labels)
