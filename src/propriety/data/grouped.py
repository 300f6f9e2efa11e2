"""Rows that belong together, as those of one case do, and so are kept or refused together."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from propriety._base.types import Array, Bools, Ints
from propriety.data.screening import Screen


def first_rows(groups: Ints, among: Bools | None = None) -> Ints:
    """Each group's first row among these, or -1. The last entry is for group -1, and is -1."""
    rows = np.flatnonzero(groups >= 0 if among is None else among & (groups >= 0))[::-1]
    first = np.full(groups.max(initial=-1) + 2, -1)
    first[groups[rows]] = rows
    return first


def any_of(groups: Ints, rows: Bools) -> Bools:
    """For each group, and lastly for none, whether it has any of these rows."""
    return first_rows(groups, rows) >= 0


@dataclass(frozen=True)
class Grouped:
    """A screen's rows, with each one's group as a code from 0, or -1 if it has none."""

    screen: Screen
    groups: Ints

    def whole(self, rows: Bools) -> Bools:
        """All the rows of the groups that have any of these."""
        return any_of(self.groups, rows)[self.groups]

    def reject_clashes(
        self,
        values: Array,
        same: bool,
        reason: str,
        problem: Callable[[Ints], str],
        cause: str = "",
    ) -> None:
        """Reject the groups in which two rows have the ``same`` code, or else differ in value.

        ``problem`` words the fault for the first such pair of rows.
        """
        kept, cells = ~self.screen.gone, self.groups
        if same:
            cells = np.where(kept, cells * (values.max(initial=0) + 1) + values, 0)
            if cells.max(initial=0) > 4 * len(cells):
                cells = np.unique(cells, return_inverse=True)[1]
        first = first_rows(cells, kept)[cells]
        if (
            bad := kept & (first != np.arange(len(first)) if same else values != values[first])
        ).any():
            pair = np.array([first[bad][0], bad.argmax()])
            self.screen.reject(self.whole(bad), reason, lambda _: problem(pair), cause)
