"""The arithmetic that tells which rows of numbers sum or summarise others.

Data can add up by accident, as 1, 2, 3 do. So a finding comes with its evidence: -log10 of a rough
chance of the accident. A cell matches a sum to within ``error`` with a chance of about
(step + 2·error) / sum, where step is the spacing of the column's values. A cell is r times the
largest of its neighbours with a chance of about 1 / r², which allows for a long tail.
"""

import warnings
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace

import numpy as np

from propriety._base.types import Array, Bools, Floats, Ints

# With this much evidence rows are left out, and with this much the user is asked.
SURE, DOUBTFUL = 4.0, 1.6
# Spreadsheets save numbers as they show them, so a total may miss the sum of its rounded terms.
_TOLERANCE = 2e-3


@dataclass(frozen=True)
class Finding:
    """Rows that seem to be totals, and the evidence for that."""

    evidence: float = 0.0
    rows: tuple[int, ...] = ()


def find_totals(table: "Numbers") -> list[Finding]:
    """Closing rows of statistics, and totals with up to two levels of subtotals, anywhere."""
    rows = np.flatnonzero(~np.isnan(table.values).all(axis=1))
    with warnings.catch_warnings(action="ignore"):  # NumPy warns of columns with no numbers.
        summary = table.statistics(rows)
        rows, best = rows[: len(rows) - len(summary.rows)], Finding()
        # Rows that hold their own subtotals add up to twice their total, and so on.
        for levels in (1, 2, 3):
            left, found = rows, Finding()
            for times in range(levels, 0, -1):
                level = table.sums(left, times)
                if found.rows and times == 1:
                    level = max(level, table.margins(left), key=lambda finding: finding.evidence)
                if not level.rows:
                    break
                found = Finding(found.evidence + level.evidence, found.rows + level.rows)
                left = np.setdiff1d(left, level.rows)
            else:
                best = max(best, found, key=lambda finding: finding.evidence)
        margins = list(_every_margin(table, rows))
        # Some of a margin's rows may adjoin their terms, and have been found as subtotals.
        if best.evidence >= DOUBTFUL and {*best.rows} - {row for x in margins for row in x.rows}:
            margins = [best, *_every_margin(table, np.setdiff1d(rows, best.rows))]
        elif len(margins) == 1 and margins[0].rows == tuple(sorted(best.rows)):
            margins = [max(best, *margins, key=lambda finding: finding.evidence)]
    return [finding for finding in (summary, *margins) if finding.evidence >= DOUBTFUL]


def _every_margin(table: "Numbers", rows: Ints) -> Iterator[Finding]:
    """A table by sex, age and area may have a margin for each."""
    while (margin := table.margins(rows)).evidence >= DOUBTFUL:
        yield margin
        rows = np.setdiff1d(rows, margin.rows)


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
        findings = [Finding()]
        for column in self.values.T if len(rows) > 2 else ():
            terms = np.where(np.isfinite(column), column, 0)[rows]
            top = int(terms.argmax())
            if terms[top] > 0 and abs(terms.sum() / terms[top] - times - 1) < times * _TOLERANCE:
                evidence = self._is_sum(rows[top], np.delete(rows, top), times)
                evidence -= 0 if top in (0, len(rows) - 1) else np.log10(len(rows))
                findings.append(Finding(evidence, (int(rows[top]),)))
            elif terms.min() >= 0 and terms[top] > 1:
                findings.append(self._over_gaps(rows, column, top))
                findings += [self._runs(rows[::way], terms[::way], times) for way in (1, -1)]
        return max(findings, key=lambda finding: finding.evidence)

    def _over_gaps(self, rows: Ints, column: Floats, top: int) -> Finding:
        """A first or last row that may be a total, of which some terms have been suppressed."""
        cells, gaps = column[rows], np.isnan(column).sum()
        if not gaps or top not in (0, len(rows) - 1):
            return Finding()
        others = np.delete(cells, top)
        unseen, largest = cells[top] - np.nansum(others), np.nanmax(others)
        if not 0 < unseen <= gaps * largest:
            return Finding()
        chance = (1 + 2 * unseen) / cells[top] * (largest / cells[top]) ** 2
        return Finding(min(-np.log10(chance) - 0.5, SURE - 1), (int(rows[top]),))

    def margins(self, rows: Ints) -> Finding:
        """Subtotals of counts that stand apart from their rows, as "both sexes" may."""
        findings, most = [Finding()], len(rows) // 3
        # Weights that balance two groups have equal sums too, but are not whole numbers.
        cells = np.where(np.isfinite(self.values), self.values, 0)[rows]
        whole = (np.floor(cells) == cells).all(axis=0)
        counts = replace(self, values=self.values[:, whole])
        for terms in cells.T[whole] if most > 1 else ():
            if terms.min() < 0 or terms.max() <= 1 or not np.diff(terms, 2).any():  # Row numbers.
                continue
            half = terms.sum() / 2
            if np.partition(terms, -most)[-most:].sum() < half * (1 - _TOLERANCE):
                continue
            for marked in self._possible_margins(rows, terms):
                if (
                    1 < np.count_nonzero(marked) <= most
                    and abs(terms @ marked / half - 1) < _TOLERANCE
                ):
                    evidence = counts._is_margin(rows, terms, marked)
                    findings.append(Finding(evidence, tuple(rows[marked].tolist())))
        return max(findings, key=lambda finding: finding.evidence)

    def _possible_margins(self, rows: Ints, terms: Floats) -> Iterator[Bools]:
        """A block at either end, the rows that share a label, and the largest of each group."""
        top, places = terms.argmax(), np.arange(len(rows))
        middle = np.abs(np.cumsum(terms) - terms.sum() / 2).argmin()
        yield places <= middle if top <= middle else places > middle
        for codes in self.labels().take(rows, axis=1):
            yield (alike := codes == codes[top])
            if abs(terms @ alike / terms[top] - 2) < _TOLERANCE:
                order = np.lexsort((terms, codes))
                yield np.isin(places, order[np.diff(codes[order], append=np.inf) != 0])

    def _is_margin(self, rows: Ints, terms: Floats, marked: Bools) -> float:
        """The evidence for a margin. It is sure only if it adds up within each of some groups."""
        groups, signed = np.zeros(len(rows), np.intp), np.where(marked, -terms, terms)
        for codes in self.labels()[:, rows]:
            finer = np.unique(np.stack([groups, codes]), axis=1, return_inverse=True)[1].ravel()
            if (np.abs(np.bincount(finer, signed)) <= _TOLERANCE * np.bincount(finer, terms)).all():
                groups = finer
        # A sum that recurs is by design, and shows no more than once.
        distinct = np.unique(np.bincount(groups, terms), return_index=True)[1][-8:]
        each = (groups == group for group in distinct)
        evidence = sum(self._is_sum(rows[x & marked], rows[x & ~marked], 1) for x in each) - 1
        return evidence - 1 if len(distinct) > 1 else min(evidence, SURE - 1)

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

    def _is_sum(self, row: int | Ints, run: Ints, times: int) -> float:
        """The evidence that a row is the sum of a run of others, or that several are together."""
        own = np.atleast_1d(row)
        cells, terms = self.values[own].sum(axis=0), self.values[run]
        error = np.abs(np.nansum(terms, axis=0) / times - cells)
        adds_up = error <= _TOLERANCE * np.abs(cells)
        telling = adds_up & ((np.abs(terms) > 0).sum(axis=0) > times) & (cells != 0)
        if not telling.any():
            return 0.0
        scaled = np.rint(1e6 * np.nan_to_num(terms[:100, telling]).clip(-1e12, 1e12))
        step = np.maximum(np.gcd.reduce(scaled.astype(np.int64), axis=0), 1) / 1e6
        size = np.abs(cells[telling]) / len(own)
        chances = np.minimum((step + 2 * error[telling]) / size, 1)
        evidence = -np.log10(chances[_in_their_own_right(scaled / 1e6, step)]).sum()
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
