"""Subtotals of counts that stand apart from their rows, as those for both sexes may."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from propriety._base.types import Bools, Floats, Ints
from propriety.data.sums import DOUBTFUL, SURE, TOLERANCE, Finding, Numbers, strongest


def every_margin(table: Numbers, rows: Ints, expected: bool = False) -> Iterator[Finding]:
    """A table by sex, age and area may have a margin for each. One makes the next ``expected``."""
    while (found := margin(table, rows, expected=expected)).evidence >= DOUBTFUL:
        yield found
        rows, expected = np.setdiff1d(rows, found.rows), True


def margin(table: Numbers, rows: Ints, most: int = 3, expected: bool = False) -> Finding:
    """The best case for a margin, or for up to ``most`` of them that do not cross.

    If one is ``expected``, rows that a label marks out need ten times less evidence.
    """
    findings = []
    # Weights that balance two groups have equal sums too, but are not whole numbers.
    cells = np.nan_to_num(table.values[rows])
    whole = (np.floor(cells) == cells).all(axis=0) & (len(rows) >= 6)
    counts = replace(table, values=table.values[:, whole])
    for terms, gaps in zip(cells.T[whole], np.isnan(counts.values).sum(axis=0), strict=True):
        is_count = terms.min() >= 0 and 1 < terms.max() < 2**53
        if not is_count or not np.diff(terms, 2).any():  # Row numbers rise evenly.
            continue
        total, seen = terms.sum(), set()
        for marked, labelled in _candidates(table, rows, terms):
            size, own = np.count_nonzero(marked), terms @ marked
            if 3 * size > len(rows) or not own:
                continue
            times, mark = round(total / own) - 1, (size, own, labelled)
            if mark in seen:
                continue
            seen.add(mark)
            exact = abs(total / own - times - 1) < (times + 1) * TOLERANCE
            if exact and times == 1 and size > 1:
                prior = Finding(float(expected and labelled))
                findings.append(_as_margin(counts, rows, terms, marked) + prior)
            elif exact and 1 < times <= most and labelled and size > 1:
                if (more := margin(counts, rows[~marked], times - 1)).rows:
                    left = ~np.isin(rows, more.rows)
                    first = _as_margin(counts, rows[left], terms[left], marked[left])
                    findings.append(_together(first, more))
            elif gaps and labelled and (size > 1 or marked[0] or marked[-1]):
                findings.append(_over_gaps(rows, terms, marked, gaps))
    return strongest(findings)


def _together(first: Finding, second: Finding) -> Finding:
    """Two margins as one finding. Each must be sure, since a year may hold a third by chance."""
    both, least = first + second, min(first.evidence, second.evidence)
    ceiling = np.inf if least >= SURE else SURE - 1 if least > 0 else 0
    return replace(both, evidence=min(both.evidence, ceiling))


def _candidates(table: Numbers, rows: Ints, terms: Floats) -> Iterator[tuple[Bools, bool]]:
    """Sets of rows that hold the largest count, and whether a label marks them out."""
    top, places, half = terms.argmax(), np.arange(len(rows)), terms.sum() / 2
    for codes in table.labels().take(rows, axis=1):
        yield (alike := codes == codes[top]), True
        if abs(terms @ alike / terms[top] - 2) < TOLERANCE:  # The largest of each group.
            order = np.lexsort((terms, codes))
            yield np.isin(places, order[np.diff(codes[order], append=np.inf) != 0]), False

    def holding_half(values: Floats) -> int:
        return int(np.abs(np.cumsum(values) - half).argmin()) + 1

    falling = np.sort(terms)[::-1]
    first, last = places < holding_half(terms), places[::-1] < holding_half(terms[::-1])
    yield first if first[top] else last, False
    yield terms >= falling[holding_half(falling) - 1], False


def _as_margin(table: Numbers, rows: Ints, terms: Floats, marked: Bools) -> Finding:
    """These rows as the sums of the others. That is sure only if it holds within groups too."""
    groups, signed = np.zeros(len(rows), np.intp), np.where(marked, -terms, terms)
    for codes in table.labels().take(rows, axis=1):
        alike = codes == codes[terms.argmax()]
        if abs(signed @ alike) > TOLERANCE * (terms @ alike):  # One group is quick to try.
            continue
        finer = np.unique(np.stack([groups, codes]), axis=1, return_inverse=True)[1].ravel()
        if (np.abs(np.bincount(finer, signed)) <= TOLERANCE * np.bincount(finer, terms)).all():
            groups = finer
    # A sum that recurs is by design, and shows no more than once.
    distinct = np.unique(np.bincount(groups, terms), return_index=True)[1][-8:]
    each = (groups == group for group in distinct)
    evidence = sum(table.is_sum(rows[x & marked], rows[x & ~marked], 1) for x in each) - 1
    evidence = evidence - 1 if len(distinct) > 1 else min(evidence, SURE - 1)
    return Finding(evidence, tuple(rows[marked].tolist()))


def _over_gaps(rows: Ints, terms: Floats, marked: Bools, gaps: int) -> Finding:
    """These rows as totals of which some terms have been suppressed. That is never sure."""
    own, others = terms[marked], terms[~marked]
    if not 0 < (unseen := own.sum() - others.sum()) <= gaps * others.max() or not own.all():
        return Finding()
    chance = (1 + 2 * unseen) / own.sum() * (others.max() / own.min()) ** 2
    evidence = -np.log10(chance) - (len(own) == 1) / 2
    return Finding(min(evidence, SURE - 1), tuple(rows[marked].tolist()))
