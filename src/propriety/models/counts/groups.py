"""Finding the groups of rows that leave a count model without an estimate."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple, TypeAlias

import numpy as np

from propriety._base.types import Floats
from propriety.data.formula.design import Design
from propriety.data.table import Table
from propriety.models.counts.blocks import Scoring

Ends: TypeAlias = list[dict[str | None, Floats]]
"""For each term's groups: their mass, and how much lies at the lower and upper end of an edge."""


class Stuck(NamedTuple):
    """A group with no count at the ``lower`` end of an edge, or none at the ``upper`` end."""

    name: str
    size: float
    lower: bool
    upper: bool


def ends(
    design: Design, scoring: Scoring, table: Table, y: Floats, trials: Floats, mass: Floats
) -> Ends:
    """Where one partition's counts lie."""
    marks = np.vstack([np.ones(len(y)), scoring.neighbours(y, trials)])
    return [
        dict(zip(names, np.array([np.bincount(codes, m) for m in marks * mass]).T, strict=True))
        for codes, names in design.groups(table)
    ]


def stuck(partitions: Sequence[Ends]) -> list[Stuck]:
    """The groups whose parameter goes to infinity, from the simplest term that has any."""

    def of(term: Sequence[dict[str | None, Floats]]) -> Iterator[Stuck]:
        names = dict.fromkeys(name for part in term for name in part)
        for name in [] if None in names else names:
            size, lower, upper = np.sum([part[name] for part in term if name in part], axis=0)
            if size and not (lower and upper):
                yield Stuck(str(name), size, bool(lower), bool(upper))

    return next(filter(None, (list(of(term)) for term in zip(*partitions, strict=True))), [])
