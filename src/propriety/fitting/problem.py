"""What a model must supply, and the problem that it sets for a solver."""

from __future__ import annotations

import copy
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any, Generic, TypeAlias, TypeVar

import numpy as np

from propriety._base.errors import InputError
from propriety._base.partitions import Partitions
from propriety._base.types import Floats
from propriety.data.fingerprint import same_fingerprint
from propriety.data.rows import Rows as Rows
from propriety.data.rows import Weighting as Weighting
from propriety.data.screening import Account, Screen
from propriety.data.table import Table
from propriety.fitting.cliques import Block, Totals, UnderRule, sum_blocks
from propriety.fitting.covariance import Covariance, Leverage, Variance, covariance
from propriety.fitting.minimise import minimise
from propriety.fitting.objective import Objective
from propriety.fitting.solvers.newton import Solution
from propriety.fitting.units import require_units
from propriety.rules.base import Rule
from propriety.rules.categorical import log
from propriety.rules.spelling import as_rule

if TYPE_CHECKING:
    from propriety.fitting.result import Fit

F = TypeVar("F", bound="Fit")
Rules: TypeAlias = Rule | Mapping[str, Rule]
"""One rule, or one for each variable."""
GivenRules: TypeAlias = Rule | str | Mapping[str, Rule | str]
Resampler: TypeAlias = Callable[["np.random.Generator"], tuple[Any, Weighting]]


def as_rules(given: GivenRules) -> Rules:
    """The rule or rules, with any that are spelt, such as ``"log"``, looked up."""
    if isinstance(given, Mapping):
        return {name: as_rule(each) for name, each in given.items()}
    return as_rule(given)


def known_to_differ(one: float | None, other: float | None) -> bool:
    """Whether two fingerprints are of different data. A model need not give one."""
    return one is not None and other is not None and not same_fingerprint(one, other)


class Model(ABC, Generic[F]):
    """A family of distributions known up to a constant. It holds settings, never data."""

    @property
    def name(self) -> str:
        """What results call this model."""
        return type(self).__name__

    @property
    def default_rule(self) -> Rule:
        """The rule that fits it when the user names none."""
        return log

    def on_cliques(self, cliques: str) -> Model[F]:
        """The same model, scored on other cliques. It keeps the choice as its ``cliques``."""
        raise InputError(f"The {self.name} model has no choice of cliques, so not {cliques!r:.60}.")

    @abstractmethod
    def problem(self, data: Any, rule: Rules, weighting: Weighting) -> Problem[F]:
        """Check and encode the data for fitting."""

    @abstractmethod
    def scores(self, data: Any, rule: Rules, fit: F) -> Floats:
        """The score of each row of new data at a fit's estimate; NaN for an incomplete row."""

    def rows(self, data: Any, weighting: Weighting) -> Rows:
        """The rows that a bootstrap draws from."""
        return Screen(Table.of(data), weighting).rows(every=True)

    def resampler(self, data: Any, weighting: Weighting, fit: F) -> Resampler:
        """What draws a bootstrap sample: by default, new frequencies for the same rows."""
        rows = self.rows(data, weighting)
        require_units(rows)
        return lambda rng: (data, replace(weighting, resampled=rows.resample(rng)))

    def for_check(self, data: Any, weighting: Weighting, fit: F) -> tuple[Problem[F], Floats]:
        """The problem whose cliques ``fit.check()`` reads, and the parameters to read them at."""
        problem = self.problem(data, fit.rule, weighting)
        return problem, problem.parameters(fit)

    def one_rule(self, rule: Rules) -> Rule:
        """Refuse a rule for each variable, for models that have no use for that."""
        if not isinstance(rule, Rule):
            raise InputError(f"The {self.name} model takes one rule, not one for each variable.")
        return rule


class Problem(Objective, Generic[F]):
    """The objective that is a sum over blocks of cliques, with what its fit must report.

    Models override the steps that they can do better.

    Args:
        names: The parameters.
        start: Their starting values.
        blocks: The usable rows: for each partition of the data, a list of blocks.
        dropped: The ``Account`` of the screened rows, with the reader's notes and the fingerprint;
            or only the number of rows left out, by reason ("with a missing value").

    Attributes:
        leverage: How the jackknife finds each row's curvature. ``"exact"`` and ``"conditional"``
            use ``Block.curvatures``, and by default the cheaper is used only on large networks.
            ``"even"`` suits rows that all have the same curvature, or too little to matter.
        simulated: Whether the data is one large observation, whose variance only ``replicates``
            can show.
        width: The values in each unit of the data.
        parameters_per_value: With more than this, the user is warned before the fit starts.
        few_parameters: Up to so many, a fit is too quick to need that warning.
        cluster: The ``cluster`` that ``fit`` was given, by which notes name the ways of clustering.
    """

    unit = "row"
    leverage: Leverage | None = None
    fingerprint: float | None = None
    simulated = False
    width, parameters_per_value, few_parameters = 1, 1, 1000
    cluster: Any = None

    def __init__(
        self,
        names: Sequence[str],
        start: Floats,
        blocks: Partitions[Sequence[Block]],
        dropped: Account | Mapping[str, int] | None = None,
    ) -> None:
        self.names, self.start, self.blocks = names, start, blocks
        account = dropped if isinstance(dropped, Account) else Account(reasons=dropped or {})
        self.dropped, self.notes = dict(account.reasons), list(account.notes(self.unit))
        self.fingerprint = account.fingerprint.value or None
        count, mass, clustered, timed = blocks.sum(_sizes)
        if count == 0:
            raise InputError(" ".join([f"There are no {self.unit}s to fit.", *self.notes]))
        self.n, self.clustered, self.dependent = (
            round(count),
            bool(clustered),
            clustered + timed > 0,
        )
        # Weights are scaled to average 1, so that multiplying them all changes nothing.
        self.scale = float(count / mass)

    def totals(self, theta: Floats, order: int) -> Totals:
        raw = self.blocks.sum(sum_blocks, _totals, len(theta), theta, order)
        return Totals(raw.score * self.scale, raw.gradient * self.scale, raw.hessian * self.scale)

    def variability(self, theta: Floats) -> Floats:
        """J, the variance of the total gradient, were there no clusters or times."""
        raw = self.blocks.sum(sum_blocks, _variability, len(theta), theta)
        return np.asarray(raw * self.scale**2)

    def replicates(self, theta: Floats) -> Iterable[Block]:
        """If ``simulated``, N draws from the model in order, each with frequency 1/N."""
        raise NotImplementedError

    def under_log(self) -> Objective | None:
        twin = copy.copy(self)
        twin.blocks, twin.convex = self.blocks.map(_under_log), True
        return twin

    def parameters(self, fit: F) -> Floats:
        """A fit's estimate as the blocks take it, for a model that reports another coding."""
        return fit.estimate

    def solve(self) -> Solution:
        """The minimum, or an ``EstimateError``."""
        return minimise(self)

    def before_sandwich(self) -> None:
        """A chance to refuse standard errors before the user has waited for the estimate."""

    def covariance(self, solution: Solution, variance: Variance) -> Covariance | None:
        """The covariance of the solution; None for a fit that has none."""
        self.require_matrices()
        return covariance(self, solution, variance)

    @abstractmethod
    def result(self, **fields: Any) -> F:
        """The model's kind of ``Fit``, from the fields that all fits share."""


def _sizes(blocks: Sequence[Block]) -> Floats:
    every = (block.rows for block in blocks)
    sizes = [(x.count, x.mass.sum(), x.cluster is not None, x.time is not None) for x in every]
    return np.asarray(np.reshape(sizes, (-1, 4)).sum(axis=0))


def _totals(block: Block, theta: Floats, order: int) -> Totals:
    return block.totals(theta, order)


def _variability(block: Block, theta: Floats) -> Floats:
    return block.variability(theta)


def _under_log(blocks: Sequence[Block]) -> Sequence[Block]:
    return [UnderRule(block) for block in blocks]
