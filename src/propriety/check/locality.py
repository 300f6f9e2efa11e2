"""Which probabilities a score reads."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from propriety._base.result import Grid, Record, Result, result
from propriety._base.types import Bools, Floats
from propriety.check.verdict import Verdict, apart, generator, vector
from propriety.local.theory.structure import outside_reading
from propriety.local.theory.systems import System
from propriety.rules.base import Rule
from propriety.rules.loss_table import TOLERANCE, Score, Scores, central
from propriety.rules.search import scattered
from propriety.rules.simplex import normalised


def local(
    score: Score,
    graph: Any,
    *,
    extension: bool = False,
    samples: int = 4000,
    tolerance: float = TOLERANCE,
    seed: int | None = 0,
) -> Verdict:
    """Look for two distributions that agree on the neighbourhood of x, but score x differently.

    Args:
        score: As for ``proper``. Its x is a position among the graph's sorted points.
        graph: The neighbourhoods, in any form that ``pr.local.relatives`` takes.
        extension: Check the 0-homogeneous extension S(x, α/Σα) on unnormalised weights. Only a rule
            that passes this needs no normalising constant.
        samples: The number of pairs tried, or four for each point if that is more.
        tolerance: As for ``proper``.
        seed: As for ``proper``.

    Returns:
        A verdict whose ``counterexample`` is None or ``(x, p, q)``. With ``extension``, p and q
        are weights.

    Examples:
        >>> import propriety as pr
        >>> alone = {0: [], 1: [], 2: []}
        >>> bool(local(pr.rules.log, alone)), bool(local(pr.rules.log, alone, extension=True))
        (True, False)
    """
    system, rng = System.of(graph), generator(samples, seed)
    scores = Scores(score, len(system.points), tolerance)
    samples = max(samples, 4 * scores.outcomes)
    found = outside_reading(scores, system, samples, rng, extension=extension)
    kind = "weights" if extension else "distributions"
    verdict = Verdict(
        claim="local in its homogeneous extension" if extension else "local",
        searched=f"{samples:,} pairs of {kind} that agree on a neighbourhood",
    )
    if found is None:
        return verdict
    x, p, q = found
    first, second = apart(*scores.at(np.array([x, x]), normalised(np.array([p, q]))))
    evidence = (
        f"the {kind} {vector(p)} and {vector(q)} agree on the neighbourhood of x = {x}, but score "
        f"{first} and {second}"
    )
    return replace(verdict, counterexample=found, evidence=evidence)


@result
class Reading(Result, Mapping[int, set[int]]):
    """A mapping from each outcome to those whose probabilities its score was seen to read.

    It serves as ``graph`` wherever one is asked for.
    """

    reads: Mapping[int, set[int]]
    searched: str

    def __getitem__(self, outcome: int) -> set[int]:
        return self.reads[outcome]

    def __iter__(self) -> Iterator[int]:
        return iter(self.reads)

    def __len__(self) -> int:
        return len(self.reads)

    def records(self) -> Sequence[Record]:
        return [{"outcome": x, "reads": sorted(near)} for x, near in self.items()]

    def summary(self) -> Sequence[str | Grid]:
        return [Grid(self.records()), f"Seen in {self.searched}. A score may read more elsewhere."]


def neighbourhoods(
    score: Score,
    outcomes: int | None = None,
    *,
    extension: bool = False,
    samples: int = 1000,
    tolerance: float = TOLERANCE,
    seed: int | None = 0,
) -> Reading:
    """Find the neighbourhood that the score of each outcome really reads.

    Probabilities sum to 1, so a score that reads only the total of some of them can do without
    them all. The largest such group is left out. A single probability is left out only if the
    formula ignores it. Arguments are as for ``proper`` and ``local``.

    Examples:
        >>> dict(neighbourhoods(lambda x, p: p[x] / (p[x] + p[(x + 1) % 4]), 4))
        {0: {0, 1}, 1: {1, 2}, 2: {2, 3}, 3: {0, 3}}
    """
    scores, rng = Scores(score, outcomes, tolerance), generator(samples, seed)
    count = scores.outcomes
    bases = max(4, samples // (4 * count))
    p = np.vstack([central(bases // 2, count, rng), scattered(bases - bases // 2, count, rng)])
    # raised[b, y] is base b with more weight on y. Outcomes y and w are pooled in the score of x
    # if it never matters which of them is raised.
    raised = p[:, None] + rng.lognormal(-1, 1, (bases, 1, 1)) * np.eye(count)
    before = scores(p)[:, None]
    after = scores(normalised(raised).reshape(-1, count)).reshape(raised.shape)
    unread = scores.change(after, before).max(axis=0).T <= 0
    ignored = unread
    if not extension and not isinstance(scores.score, Rule):
        as_written = scores.unchecked(raised.reshape(-1, count)).reshape(raised.shape)
        ignored = scores.change(as_written, before).max(axis=0).T <= 0
    reads = {}
    for x in range(count):
        groups = [unread[x], ignored[x]]
        if not extension:
            groups += _pooled(scores, after[:, :, x], x)
        left_out = max((group & (np.arange(count) != x) for group in groups), key=np.sum)
        reads[x] = set(np.flatnonzero(~left_out).tolist())
    return Reading(reads=reads, searched=f"{bases * count:,} changes to one weight")


def _pooled(scores: Scores, values: Floats, x: int) -> list[Bools]:
    """The groups of two or more outcomes, other than x, whose columns of values agree."""
    groups, left = [], np.arange(values.shape[1]) != x
    while left.any():
        groups.append(left & (scores.change(values, values[:, [left.argmax()]]) <= 0).all(axis=0))
        left &= ~groups[-1]
    return [group for group in groups if group.sum() > 1]
