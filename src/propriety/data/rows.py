"""How much each row counts, and which rows belong together."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from propriety._base.errors import InputError
from propriety._base.types import Array, Floats, Ints
from propriety.data.table import Table, check_indexes


@dataclass(frozen=True)
class Rows:
    """For each row: its importance, the number of rows that it stands for, and its cluster.

    ``cluster`` indexes ``cluster_names``, by which partitions recognise the same cluster.
    """

    weight: Floats
    frequency: Floats
    cluster: Ints | None = None
    cluster_names: Array | None = None

    @classmethod
    def plain(cls, count: int) -> Rows:
        """Independent rows that count once each."""
        return cls(np.ones(count), np.ones(count))

    def __len__(self) -> int:
        return len(self.weight)

    @property
    def mass(self) -> Floats:
        """The multiplier of each row's score. Models leave out the rows where it is 0."""
        return self.weight * self.frequency

    @property
    def count(self) -> int:
        """The number of observations that carry weight."""
        return round(float(self.frequency[self.weight > 0].sum()))

    def take(self, rows: Any) -> Rows:
        """The rows that a mask, slice or index array picks."""
        cluster = None if self.cluster is None else self.cluster[rows]
        return Rows(self.weight[rows], self.frequency[rows], cluster, self.cluster_names)

    def resample(self, rng: np.random.Generator) -> Floats:
        """The frequencies of a bootstrap sample: of clusters if there are any, or else of rows."""
        frequency = np.where(self.weight > 0, self.frequency, 0.0)
        if self.cluster is None:
            return rng.multinomial(self.count, frequency / frequency.sum()).astype(float)
        present = np.unique(self.cluster[frequency > 0])
        drawn = np.bincount(rng.choice(present, len(present)), minlength=self.cluster.max() + 1)
        return frequency * drawn[self.cluster]


@dataclass(frozen=True)
class Weighting:
    """What the user said about the rows: each a column's name, an array, or nothing.

    ``resampled`` stands in for the frequencies during a bootstrap.
    """

    weight: str | ArrayLike | None = None
    frequency: str | ArrayLike | None = None
    cluster: str | Sequence[str] | ArrayLike | None = None
    resampled: Floats | None = None

    @property
    def plain(self) -> bool:
        """Whether nothing was said, so that the rows are independent and count once each."""
        return all(given is None for given in vars(self).values())

    def columns(self, table: Table) -> list[str]:
        """The table's columns that describe the rows, and so are not variables."""
        specs = [self.weight, self.frequency, *self._cluster_specs(len(table))]
        return [table.resolve(spec) for spec in specs if isinstance(spec, str)]

    def rows(self, data: Table | int) -> Rows:
        """Read and check the columns, for a table or for so many rows of other data."""
        table = Table.of({"row": np.arange(data)}) if isinstance(data, int) else data
        frequency = self.resampled
        if frequency is None:
            frequency = _amounts(table, self.frequency, "frequency", whole=True)
        weight = _amounts(table, self.weight, "weight", whole=False)
        check_indexes(self.weight, self.frequency, self.cluster)
        specs = self._cluster_specs(len(table))
        return Rows(weight, frequency, *(_clusters(table, specs) if specs else (None, None)))

    def _cluster_specs(self, rows: int) -> list[Any]:
        """A list of strings names columns, unless it has an entry for every row."""
        cluster = self.cluster
        if isinstance(cluster, list | tuple) and len(cluster) != rows:
            return list(cluster) if all(isinstance(name, str) for name in cluster) else [cluster]
        return [] if cluster is None else [cluster]


def distinct_rows(matrix: Array) -> tuple[Ints, Ints]:
    """Where each distinct row first occurs, and which of those each row is, comparing bytes."""
    whole = np.ascontiguousarray(matrix).view(f"V{matrix.itemsize * matrix.shape[1]}")[:, 0]
    _, first, index = np.unique(whole, return_index=True, return_inverse=True)  # axis=0 is slow.
    return first, index


def _amounts(table: Table, spec: Any, role: str, *, whole: bool) -> Floats:
    if spec is None:
        return np.ones(len(table))
    column = table.column(spec)
    values = column.numbers(column.names[0])
    bad = ~(np.isfinite(values) & (values >= 0))
    if whole:
        bad |= values != np.floor(values)
    if bad.any():
        raise InputError(
            f"A {role} must be a {'whole' if whole else 'finite'} number, 0 or more, but is "
            f"{'missing' if np.isnan(values[bad][0]) else values[bad][0]} on "
            f"{column.where(np.flatnonzero(bad))}."
        )
    return values


def _clusters(table: Table, specs: list[Any]) -> tuple[Ints, Array]:
    cluster: Ints = np.zeros(len(table), dtype=np.intp)
    names: Array = np.array([""])
    for spec in specs:
        column = table.column(spec)
        codes, labels = column.categories(column.names[0])
        if (codes < 0).any():
            raise InputError(
                f"The cluster is missing on {column.where(np.flatnonzero(codes < 0))}."
            )
        size = max(len(labels), 1)
        pairs, cluster = np.unique(cluster * size + codes, return_inverse=True)
        text = np.array([f"{label}\x1f" for label in labels], dtype=str)
        names = np.char.add(names[pairs // size], text[pairs % size])
    return cluster, names
