"""The clusters or times that rows fall into, recognised across blocks and partitions."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from propriety._base.errors import InputError
from propriety._base.partitions import Partitions
from propriety._base.types import Array, Floats, Ints
from propriety.data.rows import Rows, cluster_ways
from propriety.fitting.cliques import Block, sum_by
from propriety.fitting.dependence import Dependence, design_of, several_ways

FEWEST_UNITS = 10  # Fewer rows or clusters show too little of their spread to resample or test.


@dataclass(frozen=True)
class Units:
    """One way of grouping rows, and how the groups depend on one another.

    Attributes:
        labels: The sorted times, or the sorted names of the smallest clusters.
        group: The unit that each label lies in.
        timed: Whether the labels are times.
        weight: The mean weight of each unit's rows.
        dependence: The variance of a sum over the units.
    """

    labels: Array
    group: Ints
    timed: bool
    weight: Floats
    dependence: Dependence

    def __len__(self) -> int:
        return self.dependence.units

    def of(self, rows: Rows) -> Ints:
        """The unit of each row."""
        labels, index = _labels(rows, self.timed)
        # A row that has no weight may have a label of its own, and adds nothing wherever it goes.
        places = np.searchsorted(self.labels, labels).clip(max=len(self.labels) - 1)
        return np.asarray(self.group[places][index])

    def sums(self, rows: Rows, values: Floats) -> UnitSums:
        """The weighted sum of the rows' values within each unit."""
        present, index = np.unique(self.of(rows), return_inverse=True)
        return UnitSums([(present, sum_by(index, values * rows.mass[:, None], len(present)))])


@dataclass(frozen=True)
class UnitSums:
    """Sums within units, held as each block's own so that adding them takes no more memory."""

    parts: list[tuple[Ints, Floats]]

    def __add__(self, other: object) -> UnitSums:
        if not isinstance(other, UnitSums):
            return NotImplemented
        return UnitSums(self.parts + other.parts)

    def table(self, units: int) -> Floats:
        """(units, columns): the totals."""
        total = np.zeros((units, self.parts[0][1].shape[1]))
        for present, sums in self.parts:
            total[present] += sums
        return total


@dataclass(frozen=True)
class GroupedSums:
    """A weighted total of rows' values, with what its variance is made from. These add up.

    Attributes:
        total: The total.
        ungrouped: Its variance, were there no clusters or times.
        units: The sums within the units of each way, and then of their overlap.
    """

    total: Floats
    ungrouped: Floats
    units: list[UnitSums]

    def __add__(self, other: object) -> GroupedSums:
        if not isinstance(other, GroupedSums):
            return NotImplemented
        units = [a + b for a, b in zip(self.units, other.units, strict=True)]
        return GroupedSums(self.total + other.total, self.ungrouped + other.ungrouped, units)


@dataclass(frozen=True)
class Grouping:
    """All that is declared of the dependence between rows.

    Attributes:
        ways: Each way of clustering, and then time; none if the rows are independent.
        overlap: The clusters that several ways have in common, or None if those are single rows.
    """

    ways: Sequence[Units] = ()
    overlap: Units | None = None

    @classmethod
    def of(cls, blocks: Partitions[Sequence[Block]]) -> Grouping:
        """Find the clusters and times of these blocks' rows."""
        found = [each for piece in blocks.collect(_piece_tallies) for each in piece]
        return cls._from_tallies(found)

    @classmethod
    def of_rows(cls, rows: Rows) -> Grouping:
        """Find the clusters and times of these rows."""
        return cls._from_tallies(_tallies(rows))

    @classmethod
    def _from_tallies(cls, found: list[tuple[bool, Array, Floats]]) -> Grouping:
        ways, overlap = [], None
        for timed in sorted({each[0] for each in found}):
            _, names, sizes = zip(*(each for each in found if each[0] == timed), strict=True)
            labels, index = np.unique(np.concatenate(names), return_inverse=True)
            totals, each = sum_by(index, np.concatenate(sizes), len(labels)), np.arange(len(labels))
            groups = [each] if timed else cluster_ways(labels)
            ways += [_units(labels, group, timed, totals) for group in groups]
            overlap = _units(labels, each, timed, totals) if len(groups) > 1 else None
        return cls(ways, overlap)

    @property
    def _every(self) -> list[Units]:
        return [*self.ways, *filter(None, [self.overlap])]

    def sums(self, rows: Rows, values: Floats, ungrouped: Floats) -> GroupedSums:
        """What ``covariance`` needs of some rows' (rows, Q) values, whose mean is zero."""
        units = [each.sums(rows, values) for each in self._every]
        return GroupedSums(rows.mass @ values, ungrouped, units)

    def covariance(self, sums: GroupedSums) -> Floats:
        """(Q, Q): the covariance of the total."""
        pairs = zip(self._every, sums.units, strict=True)
        matrices = [units.dependence.covariance(own.table(len(units))) for units, own in pairs]
        matrices.append(sums.ungrouped)
        count = len(self.ways)
        return several_ways(matrices[:count], matrices[count]) if count > 1 else matrices[0]


def require_units(rows: Rows) -> None:
    """Refuse to bootstrap rows that are too few, or that depend on each other in other ways."""
    if rows.time is not None or len(rows.ways) > 1:
        raise InputError(
            "A bootstrap redraws independent rows or clusters, so it takes no times and only one "
            "way of clustering. The jackknife's standard errors allow for both."
        )
    count, noun = rows.count, "observation"
    if rows.cluster is not None:
        count, noun = len(np.unique(rows.cluster[rows.mass > 0])), "cluster"
    if count < FEWEST_UNITS:
        raise InputError(f"A bootstrap needs {FEWEST_UNITS} or more {noun}s, not {count}.")


def _units(labels: Array, group: Ints, timed: bool, totals: Floats) -> Units:
    mass, count = sum_by(group, totals, int(group.max()) + 1).T
    if len(mass) < 2:
        kind, noun = ("Serial", "times") if timed else ("Clustered", "clusters")
        raise InputError(f"{kind} standard errors need two or more {noun}, not one.")
    each, share = np.arange(len(mass)), mass / mass.sum()
    dependence = design_of(share, time=each) if timed else design_of(share, cluster=each)
    return Units(labels, group, timed, mass / count, dependence)


def _labels(rows: Rows, timed: bool) -> tuple[Array, Ints]:
    """The labels that occur among the rows, and which of those each row has."""
    if timed:
        assert rows.time is not None
        return np.unique(rows.time, return_inverse=True)
    assert rows.cluster is not None
    assert rows.cluster_names is not None
    present, index = np.unique(rows.cluster, return_inverse=True)
    return rows.cluster_names[present], index


def _tallies(rows: Rows) -> list[tuple[bool, Array, Floats]]:
    """For clusters and for times: the labels that carry weight, with their mass and count."""
    found = []
    for timed, given in ((False, rows.cluster), (True, rows.time)):
        if given is not None and (used := rows.take(rows.mass > 0)):
            labels, index = _labels(used, timed)
            sizes = sum_by(index, np.column_stack([used.mass, used.frequency]), len(labels))
            found.append((timed, labels, sizes))
    return found


def _piece_tallies(blocks: Sequence[Block]) -> list[tuple[bool, Array, Floats]]:
    return [each for block in blocks for each in _tallies(block.rows)]
