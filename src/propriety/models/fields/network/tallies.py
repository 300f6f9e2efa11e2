"""Two-way tables of the data, which show most of the estimates that cannot exist."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from propriety._base.caching import cached_property
from propriety._base.errors import listing
from propriety._base.threads import chunks, parallel_map
from propriety._base.types import Bools, Floats, Ints
from propriety.fitting.solvers.newton import SeparationError
from propriety.models.fields.network.data import Coded
from propriety.models.fields.network.layout import NetworkLayout, States


def tally(piece: Coded, layout: NetworkLayout) -> Floats:
    """How many observations have each two states together; missing cells have no state."""
    layout = layout.indicators
    owner, state = _all_states(layout)
    counts = np.zeros((len(owner), len(owner)))
    complete = not len(piece.codes) or piece.codes.min() >= 0

    def products(part: slice) -> Floats:
        codes, frequency = piece.codes[part], piece.rows.frequency[part]
        # Complete rows need only the features, since the first states take what is left.
        marks = layout.design(codes.T) if complete else (codes[:, owner] == state).T
        if (frequency == 1).all():  # Single precision counts exactly to 2²⁴.
            single = marks.astype(np.float32)
            return single @ single.T
        return np.asarray((marks * frequency) @ marks.T)

    parts = chunks(len(piece.codes), 4096)
    for wave in chunks(len(parts), max(2, 2**22 // counts.size)):
        for square in parallel_map(products, parts[wave]):
            counts[: len(square), : len(square)] += square
    if not complete:
        return counts
    spread = np.zeros((len(owner), layout.width + 1))
    spread[state > 0, 1:] = np.eye(layout.width)
    spread[state == 0, 0] = 1
    spread[np.flatnonzero(state == 0)[layout.owner], 1 + np.arange(layout.width)] = -1
    return spread @ counts[: layout.width + 1, : layout.width + 1] @ spread.T


def _all_states(layout: NetworkLayout) -> tuple[Ints, Ints]:
    owner = np.repeat(np.arange(len(layout.sizes)), layout.sizes)
    return owner, np.arange(len(owner)) - (layout.indicators.starts[owner] + owner)


def _merged(cells: Floats, begins: Bools) -> Floats:
    """Add up a square's rows and columns within runs, given where each run begins."""
    starts = np.flatnonzero(begins)
    return np.add.reduceat(np.add.reduceat(cells, starts, axis=0), starts, axis=1)


def require_variation(constant: list[str], advice: str = "") -> None:
    """Name the variables that have one value."""
    if constant:
        one = len(constant) == 1
        raise SeparationError(
            f"No estimate exists: {'column' if one else 'columns'} {listing(map(repr, constant))} "
            f"{'is' if one else 'are'} constant in the rows used, so "
            f"{'its field is' if one else 'their fields are'} infinite. Leave "
            f"{'it' if one else 'them'} out with --exclude (exclude= in Python).{advice}",
            constant,
        )


@dataclass(frozen=True)
class PairTallies:
    """The counts of ``tally``, with what they say about each pair of variables."""

    counts: Floats
    layout: NetworkLayout
    states: States

    def _by_pair(self, cells: Floats) -> Floats:
        return _merged(cells, _all_states(self.layout)[1] == 0)

    @cached_property
    def together(self) -> Floats:
        """The observations that have both variables of each pair."""
        return self._by_pair(self.counts)

    @cached_property
    def _features(self) -> Ints:
        return np.flatnonzero(_all_states(self.layout)[1] > 0)

    @cached_property
    def shares(self) -> Floats:
        """The share of every state but each variable's first."""
        totals = np.diag(self.together)[self.layout.indicators.owner]
        return np.asarray(np.diag(self.counts)[self._features] / totals)

    @cached_property
    def means(self) -> Floats:
        """The mean of each feature."""
        return self.layout.from_indicators(self.shares)

    @cached_property
    def log_odds(self) -> Floats:
        """Those states' log-odds against the first. A state that is never seen counts a half."""
        counts, state = np.maximum(np.diag(self.counts), 0.5), self.layout.indicators.state
        return np.asarray(np.log(counts[self._features] / counts[self._features - state]))

    @cached_property
    def seen(self) -> list[Bools]:
        """For each variable, which of its states occur."""
        return np.split(np.diag(self.counts) > 0, np.cumsum(self.layout.sizes)[:-1])

    def covariance(self) -> Floats:
        """The covariance of the features, from the rows that have both; 0 if none has."""
        layout, kept = self.layout, self._features
        owner, starts = layout.indicators.owner, np.flatnonzero(_all_states(layout)[1] == 0)
        both = np.maximum(self.together[np.ix_(owner, owner)], 1)
        shares = np.add.reduceat(self.counts[kept], starts, axis=1)[:, owner] / both
        spread = self.counts[np.ix_(kept, kept)] / both - shares * shares.T
        return layout.from_indicators(layout.from_indicators(spread).T)

    def rough_errors(self, layout: NetworkLayout) -> Floats:
        """For each coupling, its standard error if its two variables were the only ones."""
        if layout.scores:
            (left, right), variances = layout.pairs, np.diag(self.covariance())
            rows = self.together[layout.owner[left], layout.owner[right]]
            return np.asarray((rows * variances[left] * variances[right]) ** -0.5)
        inverse = 1 / (self.counts + 0.5)
        a, b = ((self._features[x], self._features[x] - layout.state[x]) for x in layout.pairs)
        return np.asarray(
            np.sqrt(np.sum([inverse[row, column] for row in a for column in b], axis=0))
        )

    def require_every_state(self, advice: str = "") -> None:
        """Name constant variables, and states that do not occur."""
        names, (owner, state) = list(self.states), _all_states(self.layout)
        seen = np.diag(self.counts) > 0
        kinds = np.bincount(owner, seen)
        require_variation([names[j] for j in np.flatnonzero(kinds < 2)], advice)
        shared = self.layout.ordinal[owner] & self.layout.blume_capel  # These have no own field.
        for place in np.flatnonzero(~seen & ~shared)[:1]:
            name = names[owner[place]]
            label = self.states[name][state[place]]
            raise SeparationError(f"No estimate exists: {name!r} is never {label!r}.", [name])

    def require_no_copies(self, adjacent: Bools) -> None:
        """Name coupled variables that determine each other, and are missing together."""
        sizes, together, names = self.layout.sizes, self.together, list(self.states)
        filled = self._by_pair((self.counts > 0).astype(float))
        copy = (filled == sizes) & (together == np.diag(together))
        copies = np.argwhere(np.triu(adjacent & copy & copy.T, 1))
        if len(copies):
            pairs = [f"{names[a]!r} and {names[b]!r}" for a, b in copies[:8]]
            same = all(self._table(a, b).trace() == together[a, b] for a, b in copies)
            more = f" and {len(copies) - 8:,} more pairs" if len(copies) > 8 else ""
            raise SeparationError(
                f"No estimate exists: columns {'; '.join(pairs)}{more} are identical "
                f"{'' if same else 'or opposite '}in the rows used, so their coupling is infinite. "
                "Leave one of them out with --exclude (exclude= in Python).",
                [f"{names[a]}:{names[b]}" for a, b in copies],
            )

    def with_empty_cells(self, adjacent: Bools) -> Ints:
        """The adjacent pairs with two states that have a coupling, and never occur together."""
        indicators = ~self.layout.ordinal
        return self.sparse(1, adjacent & np.outer(indicators, indicators))

    def sparse(self, count: int, adjacent: Bools) -> Ints:
        """The adjacent pairs whose table has an empty cell, or over a fifth of its cells small.

        A cell is small if it is under ``count``. In a 2 x 2 table, one such cell is enough. An
        ordinal variable has one coupling an edge, so it is first cut in two at its median.
        """
        owner, state = _all_states(self.layout)
        begins, counts = ~self.layout.ordinal[owner] | (state == 0), self.counts
        for variable in self.layout.scores:
            own = np.flatnonzero(owner == variable)
            below = np.cumsum(np.diag(counts)[own])
            begins[own[1 + np.abs(below[:-1] - below[-1] / 2).argmin()]] = True
        if not begins.all():
            counts = _merged(counts, begins)
        firsts, sizes = state[begins] == 0, np.bincount(owner[begins])
        small, empty = (_merged(1.0 * (counts < least), firsts) for least in (count, 1))
        return np.argwhere(
            np.triu(adjacent, 1) & ((5 * small > np.outer(sizes, sizes)) | (empty > 0))
        )

    def require_full_tables(self, adjacent: Bools, advice: str) -> None:
        """Name coupled variables with two states that never occur together.

        Lowering the weight of that combination then lowers the score for ever, under any rule.
        """
        names, pairs = list(self.states), self.with_empty_cells(adjacent)
        if not len(pairs):
            return
        (a, b), couplings = pairs[0], [f"{names[a]}:{names[b]}" for a, b in pairs]
        first, second = np.argwhere(self._table(a, b) == 0)[0]
        more = f" The same holds for {listing(couplings[1:], 4)}." if len(pairs) > 1 else ""
        raise SeparationError(
            f"No estimate exists: no row has {names[a]!r} = {self.states[names[a]][first]} with "
            f"{names[b]!r} = {self.states[names[b]][second]} (perfect separation), so the coupling "
            f"{couplings[0]} is infinite.{more} {advice}",
            couplings,
        )

    def _table(self, a: int, b: int) -> Floats:
        owner = _all_states(self.layout)[0]
        return np.asarray(self.counts[np.ix_(owner == a, owner == b)])
