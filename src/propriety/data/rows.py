"""How much each row counts, and which rows belong together."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from propriety._base.errors import InputError
from propriety._base.types import Array, Floats, Ints
from propriety.data.alignment import has_columns, headings
from propriety.data.codes import require_whole_ids
from propriety.data.levels import label_text
from propriety.data.table import Table

# In a cluster's name, these end the label of each column and separate the ways of clustering.
_LABEL_END, _WAY_END = "\x1f", "\x1e"


@dataclass(frozen=True)
class Rows:
    """For each row: its importance, the number of rows that it stands for, its cluster and time.

    ``cluster`` indexes ``cluster_names``, by which partitions recognise the same cluster. If rows
    are clustered in several ways, it is the intersection of them all, and ``ways`` has each.
    ``time`` holds numbers or datetime64.
    """

    weight: Floats
    frequency: Floats
    cluster: Ints | None = None
    cluster_names: Array | None = None
    time: Array | None = None

    @classmethod
    def plain(cls, count: int) -> Rows:
        """Independent rows that count once each."""
        return cls(np.ones(count), np.ones(count))

    @classmethod
    def concatenate(cls, parts: Sequence[Rows]) -> Rows:
        """The rows of several partitions, one after another."""
        weight = np.concatenate([part.weight for part in parts])
        frequency = np.concatenate([part.frequency for part in parts])
        named = [x.cluster_names[x.cluster] for x in parts if x.cluster_names is not None]
        names, cluster = np.unique(np.hstack(named), return_inverse=True) if named else (None, None)
        times = [part.time for part in parts if part.time is not None and len(part)]
        return cls(weight, frequency, cluster, names, np.concatenate(times) if times else None)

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

    @property
    def ways(self) -> list[Ints]:
        """Each row's cluster in each way of clustering; none if the rows are not clustered."""
        if self.cluster_names is None:
            return []
        return [way[self.cluster] for way in cluster_ways(self.cluster_names)]

    def take(self, rows: Any) -> Rows:
        """The rows that a mask, slice or index array picks."""
        cluster = None if self.cluster is None else self.cluster[rows]
        time = None if self.time is None else self.time[rows]
        return Rows(self.weight[rows], self.frequency[rows], cluster, self.cluster_names, time)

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

    ``cluster`` may be a list of columns, meaning their intersection, or a list of such lists, one
    for each way of clustering. ``resampled`` stands in for the frequencies during a bootstrap.
    """

    weight: str | ArrayLike | None = None
    frequency: str | ArrayLike | None = None
    cluster: Any = None
    resampled: Floats | None = None
    time: str | ArrayLike | None = None

    @property
    def plain(self) -> bool:
        """Whether nothing was said, so that the rows are independent and count once each."""
        return all(given is None for given in vars(self).values())

    def ways(self, table: Table) -> list[list[Any]]:
        """For each way of clustering, its columns as names or arrays."""
        cluster = self.cluster
        if isinstance(cluster, Table) or has_columns(cluster):
            return [[cluster[name] for name in headings(cluster) or cluster]]
        if not isinstance(cluster, list | tuple):
            return [] if cluster is None else [[cluster]]
        ways = [list(way) if isinstance(way, list | tuple) else [way] for way in cluster]
        specs = [spec for way in ways for spec in way]
        # A list with an entry for every row holds labels, unless all its entries name columns.
        if len(cluster) == len(table):
            named = all(spec in table if isinstance(spec, str) else np.ndim(spec) for spec in specs)
        else:
            named = all(isinstance(spec, str) or np.ndim(spec) for spec in specs)
        if not named:
            return [[cluster]]
        nested = any(isinstance(way, list | tuple) for way in cluster)
        return [way for way in (ways if nested else [specs]) if way]

    def frequencies(self, table: Table) -> Any:
        """The frequencies' column or array; None for 1, which says that there are none."""
        once = np.isscalar(self.frequency) and str(self.frequency) == "1" and "1" not in table
        return None if once else self.frequency

    def _specs(self, table: Table) -> list[Any]:
        clusters = (spec for way in self.ways(table) for spec in way)
        specs = self.weight, self.frequencies(table), self.time, *clusters
        return [spec for spec in specs if spec is not None]

    def columns(self, table: Table) -> list[str]:
        """The table's columns that describe the rows, and so are not variables."""
        return [table.resolve(spec) for spec in self._specs(table) if isinstance(spec, str)]

    def require_names(self) -> None:
        """Refuse arrays, which cannot follow the rows of partitioned data."""
        if not all(isinstance(spec, str) for spec in self._specs(Table({}))):
            raise InputError(
                "With a Dask collection, weight, frequency and cluster must be names of columns."
            )


def distinct_rows(matrix: Array) -> tuple[Ints, Ints]:
    """Where each distinct row first occurs, and which of those each row is, comparing bytes."""
    whole = np.ascontiguousarray(matrix).view(f"V{matrix.itemsize * matrix.shape[1]}")[:, 0]
    _, first, index = np.unique(whole, return_index=True, return_inverse=True)  # axis=0 is slow.
    return first, index


def clusters_of(ways: Sequence[Sequence[Table]]) -> tuple[Ints | None, Array | None]:
    """Each row's cluster, and the clusters' names, from the one-column tables of each way."""
    if not ways:
        return None, None
    cluster: Ints = np.zeros(len(ways[0][0]), dtype=np.intp)
    names: Array = np.array([""])
    for place, way in enumerate(ways):
        names = np.char.add(names, _WAY_END) if place else names
        for column in way:
            codes, labels = column.categories(column.names[0])
            require_whole_ids(column.names[0], labels)
            text = np.array(["", *(label_text(label) + _LABEL_END for label in labels)])
            pairs, cluster = np.unique(cluster * len(text) + codes + 1, return_inverse=True)
            names = np.char.add(names[pairs // len(text)], text[pairs % len(text)])
    return cluster, names


def cluster_ways(names: Array) -> list[Ints]:
    """For each way of clustering, the cluster that each of these intersections lies in."""
    ways = []
    while len(names) and _WAY_END in names[0]:
        first, _, names = np.char.partition(names, _WAY_END).T
        ways.append(first)
    return [np.unique(way, return_inverse=True)[1] for way in [*ways, names]]
