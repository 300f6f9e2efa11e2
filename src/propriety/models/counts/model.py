"""The count regression model."""

from __future__ import annotations

from dataclasses import KW_ONLY, dataclass, replace
from numbers import Integral
from typing import Any, Literal

import numpy as np

from propriety._base.errors import InputError, listing, require_choice
from propriety._base.types import Floats
from propriety.data.formula.design import Design
from propriety.data.formula.syntax import parse
from propriety.data.rows import Rows, Weighting
from propriety.data.table import Table
from propriety.fitting.problem import Model, Rules
from propriety.local.additive_rule import AdditiveRule
from propriety.models.counts.blocks import PairCliques, Scoring, count_block
from propriety.models.counts.families import FAMILIES, Family, LogComPoisson
from propriety.models.counts.problem import CountProblem
from propriety.models.counts.reading import LARGEST_COUNT, CountLayout, others, tables_of
from propriety.models.counts.result import CountFit
from propriety.models.counts.whole import WholeClique
from propriety.rules.base import Rule
from propriety.rules.categorical import log
from propriety.rules.spelling import as_rule

_MOST_CHECKED = 4e6  # Rows times counts, which take some seconds.


@dataclass(frozen=True)
class Counts(Model[CountFit]):
    """Regression for counts, fitted on pairs of counts or on all counts at once.

    A binary rule given to ``fit`` goes on every edge {y, y + 1} with weight y + 1;
    ``pr.local.pair`` chooses other weights and edges. The default is ``power(1)`` for Poisson,
    which is maximum likelihood, and log for the other families.

    With ``cliques="all"`` the rule scores each row's whole distribution. The default is then log,
    which is maximum likelihood. A ``pair``'s ``lowest``, ``highest`` and ``without`` truncate it.

    Args:
        formula: Such as ``"y ~ age + C(region)"``. It can hold columns and the usual transforms,
            and runs no other code.
        family: ``"poisson"``, ``"geometric"``, ``"binomial"``, ``"com-poisson"`` or a ``Ratio``.
        exposure: The column of each row's time at risk or size. Its log is added to the predictor.
        dispersion: For COM-Poisson, the right side of a formula for log ν.
        trials: For a binomial or a ``Ratio``, the largest possible count: a column or a number.
        invalid: Whether to refuse rows with a bad cell or count, or to drop and count them.
        cliques: ``"pairs"`` or ``"all"``; ``fit`` takes it too.

    Examples:
        >>> import propriety as pr
        >>> rows = {"cases": [2, 4, 9, 15], "exposed": [0, 0, 1, 1], "years": [1, 2, 1, 2]}
        >>> fit = pr.fit(pr.models.Counts("cases ~ exposed", exposure="years"), rows)
        >>> fit.predict({"exposed": [0, 1], "years": [10, 10]}).round(6)
        array([20., 80.])
    """

    formula: str
    family: str | Family = "poisson"
    _: KW_ONLY
    exposure: str | None = None
    dispersion: str | None = None
    trials: str | int | None = None
    invalid: Literal["refuse", "drop"] = "refuse"
    cliques: str = "pairs"

    def __post_init__(self) -> None:
        if not isinstance(self.family, Family) and str(self.family) not in FAMILIES:
            raise InputError(
                f"The family must be one of {listing(FAMILIES)}, or a pr.models.Ratio, not "
                f"{self.family!r:.60}."
            )
        if self.dispersion is not None and self.family != "com-poisson":
            raise InputError("Only the com-poisson family takes --dispersion (dispersion=).")
        if self.family == "binomial" and (self.trials is None or self.exposure is not None):
            raise InputError(
                "A binomial takes --trials (trials=): a column, or a number such as 1 for outcomes "
                "of 0 and 1. It takes no exposure."
            )
        if self.trials is not None and self.family != "binomial" and isinstance(self.family, str):
            raise InputError("--trials (trials=) is for --family binomial (family='binomial').")
        fixed = isinstance(self.trials, Integral) and 1 <= int(self.trials) <= LARGEST_COUNT
        if not fixed and not isinstance(self.trials, str | None):
            raise InputError(f"trials must be a column or a whole number, not {self.trials!r:.60}.")
        if not isinstance(self.exposure, str | None):
            raise InputError(
                "exposure must be a column's name, so that new rows can have their own."
            )
        require_choice("invalid", self.invalid, ("refuse", "drop"))
        require_choice("the cliques of counts", self.cliques, ("pairs", "all"))

    @property
    def ratios(self) -> Family:
        """The family as an object."""
        if self.dispersion is not None:
            return LogComPoisson()
        return FAMILIES[self.family] if isinstance(self.family, str) else self.family

    @property
    def name(self) -> str:
        return self.ratios.name

    @property
    def default_rule(self) -> Rule:
        return log if self.cliques == "all" else self.ratios.default_rule

    def on_cliques(self, cliques: str) -> Counts:
        return replace(self, cliques=cliques)

    def scoring(self, rule: Rules) -> Scoring:
        """A rule, placed on this model's cliques."""
        kind = WholeClique if self.cliques == "all" else PairCliques
        return kind.of(as_rule(rule) if isinstance(rule, str) else self.one_rule(rule))

    def problem(self, data: Any, rule: Rules, weighting: Weighting) -> CountProblem:
        tables, columns = tables_of(data, weighting)
        columns = others(columns, self.exposure, self.trials)
        formula = parse(self.formula, columns)
        if formula.response is None:
            raise InputError(
                f"The formula needs the counts on the left, as in 'y ~ {self.formula:.60}'."
            )
        exposure = replace(self, exposure=formula.exposure(self.exposure)).exposure  # Checks it.
        designs = [Design.of(formula, tables)]
        for _ in self.ratios.extras:
            own = parse(self.dispersion or "1", others(columns, *formula.counted))
            if own.response is not None or own.offset is not None:
                raise InputError(f"Give the dispersion as 'a + b', not {self.dispersion!r:.60}.")
            designs.append(Design.of(own, tables))
        layout = CountLayout(formula.response, tuple(designs), exposure, self.trials, self.invalid)
        scoring = self.scoring(rule)
        layout, pieces, account = layout.learn(tables, weighting, scoring.holds)
        return CountProblem(self.ratios, scoring, layout, pieces, account)

    def for_check(
        self, data: Any, weighting: Weighting, fit: CountFit
    ) -> tuple[CountProblem, Floats]:
        """A likelihood fit is checked on all counts, which has more power, unless that is slow."""
        model, rule = self, fit.rule
        quick = fit.n * max(fit.observed[0, -1], 40) <= _MOST_CHECKED
        if self.cliques == "pairs" and fit.is_likelihood and quick:
            model, rule = self.on_cliques("all"), log
        elif self.cliques == "all" and not quick and not isinstance(rule, AdditiveRule):
            model, rule = self.on_cliques("pairs"), log
        return model.problem(data, rule, weighting), fit.estimate

    def scores(self, data: Any, rule: Rules, fit: CountFit) -> Floats:
        table, scoring = Table.of(data), self.scoring(rule)
        keep, y = fit.layout.usable(table), fit.layout.counts(table)
        scores = np.where(keep, 0.0, np.nan)  # A count that the rule leaves out scores 0.
        keep[keep] = scoring.holds(y[keep])
        if keep.any():
            covariates, rows = fit.layout.covariates(table.take(keep)), Rows.plain(int(keep.sum()))
            block = count_block(scoring, self.ratios, y[keep], covariates, rows)
            scores[keep] = block.row_scores(fit.estimate)
        return scores
