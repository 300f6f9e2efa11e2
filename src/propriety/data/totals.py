"""Rows that sum or summarise other rows. Arithmetic tells them, whatever they are called.

Data can add up by accident, as 1, 2, 3 do. So a finding comes with its evidence: -log10 of a rough
chance of the accident. A cell matches a sum to within ``error`` with a chance of about
(step + 2·error) / sum, where step is the spacing of the column's values. A cell is r times the
largest of its neighbours with a chance of about 1 / r², which allows for a long tail.
"""

import contextlib
import functools
import warnings
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from propriety._base.errors import InputError, listing
from propriety._base.types import Array, Bools, Floats, Ints
from propriety.data.alignment import index_of
from propriety.data.columns import first_cells, is_value
from propriety.data.table import Table

TOTALS = "holding totals or means"
_SUMMED_COLUMNS, _LONG = 16, 20_000
# With this much evidence rows are left out, and with this much the user is asked.
SURE, DOUBTFUL = 4.0, 1.6
# Spreadsheets save numbers as they show them, so a total may miss the sum of its rounded terms.
_TOLERANCE = 2e-3


@dataclass(frozen=True)
class Finding:
    """Rows that seem to be totals, and the evidence for that."""

    evidence: float = 0.0
    rows: tuple[int, ...] = ()


def total_rows(table: Table, choice: str | None) -> tuple[Bools, list[str]]:
    """The rows that are totals of others and a note on them. If that is in doubt, it is asked."""
    totals = np.zeros(len(table), bool)
    if choice == "keep":
        return totals, []
    numeric, names = _columns(table)
    if not numeric or (len(table) > _LONG and not any(map(_may_hold_its_total, numeric))):
        return totals, []
    blank = functools.cache(lambda: np.column_stack([*map(table.missing, names)]))
    findings = _find_totals(_Numbers(np.array(numeric).T, blank))
    if table.source is None and choice is None:  # Simulated frames add up by chance now and then.
        findings = [x for x in findings if x.evidence >= SURE or _named_apart(table, names, x)]
    if not (rows := sorted(row for finding in findings for row in finding.rows)):
        return totals, []
    cells = (repr(table.cell(n, rows[0])) for n in names if not table.missing(n)[rows[0]])
    where, totals[rows] = f"{table.where(rows)} ({listing(cells, 3)})", True
    option = "--totals {} (totals= in Python)"
    option = option if table.source else "pr.io.Table.of(frame, totals='{}')"
    if choice is None and any(finding.evidence < SURE for finding in findings):
        raise InputError(
            f"{where} may hold totals or means of other rows, or only match them by chance. Give "
            f"{option.format('drop')} to leave such rows out, or {option.format('keep')} if they "
            "are data."
        )
    advice = f"If they are data, give {option.format('keep')}."
    return totals, [f"Passed over {where}: totals or means of other rows. {advice}"]


def _columns(table: Table) -> tuple[list[Floats], list[str]]:
    """The first columns that start with mostly numbers, and the first names of any kind."""
    numeric, names = list[Floats](), []
    for name, column in table._columns.items():
        with contextlib.suppress(InputError):  # A column that cannot be read may be of no use.
            head = first_cells(column, 30)
            cells = head.cells[~head.missing]
            valued = (
                len(cells) if cells.dtype.kind in "biuf" else sum(map(is_value, map(str, cells)))
            )
            if 2 * valued > len(cells) and name not in table.index_names:
                numeric.append(table._column(name).values)
            names.append(name)
        if len(numeric) == _SUMMED_COLUMNS:
            break
    return numeric, names[:50]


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


def _find_totals(table: "_Numbers") -> list[Finding]:
    """Closing rows of statistics, and totals with up to two levels of subtotals, anywhere."""
    rows = np.flatnonzero(~np.isnan(table.values).all(axis=1))
    with warnings.catch_warnings(action="ignore"):  # NumPy warns of columns with no numbers.
        summary = table.statistics(rows)
        rows, best = rows[: len(rows) - len(summary.rows)], Finding()
        # Rows that hold their own subtotals add up to twice their total, and so on.
        for levels in (1, 2, 3):
            left, found = rows, Finding()
            for times in range(levels, 0, -1):
                if not (level := table.sums(left, times)).rows:
                    break
                found = Finding(found.evidence + level.evidence, found.rows + level.rows)
                left = np.setdiff1d(left, level.rows)
            else:
                best = max(best, found, key=lambda finding: finding.evidence)
    return [finding for finding in (summary, best) if finding.evidence >= DOUBTFUL]


@dataclass(frozen=True)
class _Numbers:
    """The columns of numbers, with NaN elsewhere, and which cells of any column are empty."""

    values: Floats
    blank: Callable[[], Bools]

    def statistics(self, rows: Ints) -> Finding:
        """The last few rows, if one is the mean of those above and the others are statistics."""
        sums, counts = np.nansum(self.values, axis=0), (~np.isnan(self.values)).sum(axis=0)
        found = Finding()
        for size in range(1, min(9, len(rows) - 2)):
            tail = self.values[rows[-size:]]
            steps = _decimal_step(tail)
            mean = (sums - np.nansum(tail, axis=0)) / (counts - (~np.isnan(tail)).sum(axis=0))
            if not (means := _each_is(tail, mean, steps)).any():
                continue
            body = self.values[rows[:-size]]
            low, median, high = np.nanpercentile(body, [0, 50, 100], axis=0)
            spreads = [np.nanstd(body, axis=0, ddof=ddof) for ddof in (0, 1)]
            others = [low, median, high, *spreads, np.nansum(body, 0), (~np.isnan(body)).sum(0)]
            known = np.any([means, *(_each_is(tail, x, steps) for x in others)], axis=0).all()
            row = means.argmax()
            # A mean lies among the commonest values, so it is matched five times as easily.
            chances = np.fmax(5 * steps[row] / (high - low), (body == tail[row]).mean(axis=0))
            evidence = np.nansum(-np.log10(np.minimum(chances, 1))[~np.isnan(tail[row])])
            evidence += self._stands_out(rows[row - size], rows[:-size]) - (size == 1)
            evidence -= 0 if known else 2
            if evidence >= DOUBTFUL and (known or not found.rows):
                # If fewer rows would do, the others may be data that equal the least or most.
                evidence = evidence if known and not found.rows else min(evidence, SURE - 1)
                found = Finding(evidence, tuple(rows[-size:].tolist()))
        return found

    def sums(self, rows: Ints, times: int) -> Finding:
        """The best case for a total of all these rows, or for a subtotal of each run of them."""
        findings = [Finding()]
        for column in self.values.T if len(rows) > 2 else ():
            terms = np.where(np.isfinite(column), column, 0)[rows]
            top = int(terms.argmax())
            if terms[top] > 0 and abs(terms.sum() / terms[top] - times - 1) < times * _TOLERANCE:
                evidence = self._is_sum(rows[top], np.delete(rows, top), times)
                evidence -= 0 if top in (0, len(rows) - 1) else np.log10(len(rows))
                findings.append(Finding(evidence, (int(rows[top]),)))
            elif terms.min() >= 0 and terms[top] > 1:
                findings += [self._runs(rows[::way], terms[::way], times) for way in (1, -1)]
        return max(findings, key=lambda finding: finding.evidence)

    def _runs(self, rows: Ints, terms: Floats, times: int) -> Finding:
        """Subtotals from the last row up: the row before each one's run should be another."""
        before = np.append(0, np.cumsum(terms))
        end, evidence, gaps, found, seen, best = len(rows) - 1, 0.0, 0, [], set(), Finding()
        while end > 0 and evidence > best.evidence - 4:
            target = before[end] - times * terms[end]
            near = max(int(before.searchsorted(target)) - 1, 0)
            near += abs(before[near + 1] - target) < abs(before[near] - target)
            start = int(before.searchsorted(before[near]))
            if start < end and abs(before[start] - target) < _TOLERANCE * terms[end]:
                # A design may repeat 1, 2, 3 any number of times, which shows no more than once.
                if (cells := self.values[rows[end]].tobytes()) not in seen:
                    evidence += self._is_sum(rows[end], rows[start:end], times)
                evidence -= np.log10(2 * (end - start))
                found.append(int(rows[end]))
                seen.add(cells)
                end = start - 1
                # Unless the runs cover the table, subtotals may have been missed, so we only ask.
                if end < 0 and not gaps:
                    return Finding(evidence, tuple(found))
                if evidence - 2 > best.evidence:
                    best = Finding(evidence - 2, tuple(found))
            else:
                end, evidence, gaps = end - 1, evidence - 1, gaps + 1
        return Finding(min(best.evidence, SURE - 1), best.rows)

    def _is_sum(self, row: int, run: Ints, times: int) -> float:
        """The evidence that a row is the sum of a run of others."""
        cells, terms = self.values[row], self.values[run]
        error = np.abs(np.nansum(terms, axis=0) / times - cells)
        adds_up = error <= _TOLERANCE * np.abs(cells)
        telling = adds_up & ((np.abs(terms) > 0).sum(axis=0) > times) & (cells != 0)
        if not telling.any():
            return 0.0
        scaled = np.rint(1e6 * np.nan_to_num(terms[:100, telling]).clip(-1e12, 1e12))
        step = np.maximum(np.gcd.reduce(scaled.astype(np.int64), axis=0), 1) / 1e6
        size = np.abs(cells[telling])
        evidence = -np.log10(np.minimum((step + 2 * error[telling]) / size, 1)).sum()
        evidence += 2 * np.log10(max((size / np.nanmax(np.abs(terms[:, telling]), 0)).max(), 1))
        # A total may hold a rate too, but numbers that vary and do not add up tell against it.
        others = ~adds_up & ~np.isnan(cells) & (terms != cells).any(axis=0)
        # An overall rate lies between those of its rows, so one that equals an extreme is a row's.
        extreme = (cells == np.nanmin(terms, axis=0)) | (cells == np.nanmax(terms, axis=0))
        evidence -= others.any() + min((others & extreme).sum(), 2) / 2
        return float(evidence) + self._stands_out(row, run)

    def _stands_out(self, row: int, run: Ints) -> float:
        """1 if the row has a blank, or a word in a column of numbers, where none of the run has."""
        rows = [row, *run[:50]]
        gaps = np.hstack([self.blank()[rows], np.isnan(self.values[rows])])
        return float((gaps[0] & ~gaps[1:].any(axis=0)).any())


def _decimal_step(cells: Floats) -> Floats:
    """The unit of each number's last decimal place, to six places."""
    steps = 10.0 ** -np.arange(7)
    exact = np.isclose(cells[..., None] / steps, np.rint(cells[..., None] / steps), 1e-12, 0)
    found: Floats = steps[np.where(exact.any(axis=-1), exact.argmax(axis=-1), -1)]
    return found


def _each_is(rows: Floats, statistic: Array, steps: Floats) -> Bools:
    """Which rows hold a statistic, as rounded, in all their numbers. 0 or 1 is no rounded mean."""
    slack = np.where(steps < 1, 0.501 * steps, np.minimum(0.501, 0.02 * np.abs(rows)))
    return np.asarray(((np.abs(rows - statistic) <= slack) | np.isnan(rows)).all(axis=1))
