"""The arithmetic that tells which rows of numbers sum or summarise others.

Data can add up by accident, as 1, 2, 3 do. So a finding comes with its evidence: -log10 of a rough
chance of the accident. A cell matches a sum to within ``error`` with a chance of about
(step + 2·error) / sum, where step is the spacing of the column's values. A cell is r times the
largest of its neighbours with a chance of about 1 / r², which allows for a long tail.
"""

from collections.abc import Callable, Iterable
from dataclasses import dataclass

import numpy as np

from propriety._base.types import Array, Bools, Floats, Ints

# With this much evidence rows are left out, and with this much the user is asked.
SURE, DOUBTFUL = 4.0, 1.6
# Spreadsheets save numbers as they show them, so a total may miss the sum of its rounded terms.
TOLERANCE = 2e-3


@dataclass(frozen=True)
class Finding:
    """Rows that seem to be totals, and the evidence for that."""

    evidence: float = 0.0
    rows: tuple[int, ...] = ()

    def __add__(self, other: "Finding") -> "Finding":
        return Finding(self.evidence + other.evidence, self.rows + other.rows)


def strongest(findings: Iterable[Finding]) -> Finding:
    """The one with the most evidence, if any has some."""
    return max([Finding(), *findings], key=lambda finding: finding.evidence)


@dataclass(frozen=True)
class Numbers:
    """A table, as the search sees it.

    Attributes:
        values: The columns of numbers, with NaN elsewhere.
        blank: Which cells of any column are empty.
        labels: For each column that may group the rows, their codes.
    """

    values: Floats
    blank: Callable[[], Bools]
    labels: Callable[[], Floats]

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
        findings = []
        for column in self.values.T if len(rows) > 2 else ():
            terms = np.nan_to_num(column[rows])
            top = int(terms.argmax())
            if terms[top] > 0 and abs(terms.sum() / terms[top] - times - 1) < times * TOLERANCE:
                evidence = self.is_sum(rows[top], np.delete(rows, top), times)
                evidence -= 0 if top in (0, len(rows) - 1) else np.log10(len(rows))
                findings.append(Finding(evidence, (int(rows[top]),)))
            elif terms.min() >= 0 and terms[top] > 1:
                findings += [self._runs(rows[::way], terms[::way], times) for way in (1, -1)]
        return strongest(findings)

    def _runs(self, rows: Ints, terms: Floats, times: int) -> Finding:
        """Subtotals from the last row up: the row before each one's run should be another."""
        before = np.append(0, np.cumsum(terms))
        end, evidence, gaps, found, seen, best = len(rows) - 1, 0.0, 0, [], set(), Finding()
        while end > 0 and evidence > best.evidence - 4:
            target = before[end] - times * terms[end]
            near = max(int(before.searchsorted(target)) - 1, 0)
            near += abs(before[near + 1] - target) < abs(before[near] - target)
            start = int(before.searchsorted(before[near]))
            if start < end and abs(before[start] - target) < TOLERANCE * terms[end]:
                # A design may repeat 1, 2, 3 any number of times, which shows no more than once.
                if (cells := self.values[rows[end]].tobytes()) not in seen:
                    evidence += self.is_sum(rows[end], rows[start:end], times)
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

    def is_sum(self, row: int | Ints, run: Ints, times: int) -> float:
        """The evidence that a row is the sum of a run of others, or that several are together."""
        own = np.atleast_1d(row)
        cells, terms = self.values[own].sum(axis=0), self.values[run]
        error = np.abs(np.nansum(terms, axis=0) / times - cells)
        adds_up = error <= TOLERANCE * np.abs(cells)
        telling = adds_up & ((np.abs(terms) > 0).sum(axis=0) > times) & (cells != 0)
        if not telling.any():
            return 0.0
        known = np.nan_to_num(terms[:, telling]).clip(-1e12, 1e12)
        step = np.array([*map(_spacing, known.T)])
        size = np.median(np.abs(self.values[own][:, telling]), axis=0)
        chances = np.minimum((step + 2 * error[telling]) / size, 1)
        evidence = -np.log10(chances[_in_their_own_right(known, step)]).sum()
        evidence += 2 * np.log10(max((size / np.nanmax(np.abs(terms[:, telling]), 0)).max(), 1))
        # A total may hold a rate too, but numbers that vary and do not add up tell against it.
        others = ~adds_up & ~np.isnan(cells) & (terms != cells / len(own)).any(axis=0)
        # An overall rate lies between those of its rows, so one that equals an extreme is a row's.
        extreme = (cells == np.nanmin(terms, axis=0)) | (cells == np.nanmax(terms, axis=0))
        evidence -= others.any() + min((others & extreme).sum(), 2) / 2
        return float(evidence) + self._stands_out(own[0], run)

    def _stands_out(self, row: int, run: Ints) -> float:
        """1 if the row has a blank, or a word in a column of numbers, where none of the run has."""
        rows = [row, *run[:50]]
        gaps = np.hstack([self.blank()[rows], np.isnan(self.values[rows])])
        return float((gaps[0] & ~gaps[1:].any(axis=0)).any())


def _spacing(terms: Floats) -> float:
    """The largest number of which all the terms are multiples, be it 0.1, 50 or a third."""
    values = np.unique(np.append(np.abs(terms[terms != 0][:100]), 0).round(6))
    gap = np.diff(values).min(initial=np.inf)
    if len(values) > 1 and np.allclose(values / gap, np.rint(values / gap), 0, 1e-3):
        return float(gap)
    return max(int(np.gcd.reduce(np.rint(1e6 * values).astype(np.int64))), 1) / 1e6


def _in_their_own_right(terms: Floats, step: Floats) -> list[int]:
    """The columns that are no multiples of others. If a count adds up, so must its percentage."""
    kept, sizes = list[int](), np.abs(terms).sum(axis=0)
    for j in np.lexsort((step / sizes, step < 1)).tolist():
        errors = terms[:, kept] * (sizes[j] / sizes[kept]) - terms[:, [j]]
        if not (np.abs(errors) <= 2 * min(step[j], 0.25)).all(axis=0).any():
            kept.append(j)
    return kept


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
