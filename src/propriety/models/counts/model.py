"""The count regression model."""

from __future__ import annotations

from dataclasses import KW_ONLY, dataclass, replace
from numbers import Integral
from typing import Any, Literal

import numpy as np

from propriety._base.errors import InputError, listing, require_choice
from propriety._base.types import Floats
from propriety.data.formula.design import Design
from propriety.data.formula.syntax import Formula, parse
from propriety.data.rows import Rows, Weighting
from propriety.data.screening import Screen
from propriety.data.table import Table
from propriety.fitting.problem import Model, Rules
from propriety.local.additive_rule import AdditiveRule
from propriety.models.counts.blocks import PairCliques, Scoring, count_block
from propriety.models.counts.families import (
    Binomial,
    ComPoisson,
    Family,
    Geometric,
    LogComPoisson,
    Poisson,
)
from propriety.models.counts.negative_binomial import NegativeBinomial
from propriety.models.counts.problem import CountProblem
from propriety.models.counts.reading import LARGEST_COUNT, CountLayout, others, tables_of
from propriety.models.counts.result import CountFit
from propriety.models.counts.whole import Likelihood, WholeClique
from propriety.models.counts.zeros import ZEROS
from propriety.rules.base import Rule
from propriety.rules.categorical import log
from propriety.rules.spelling import as_rule

FAMILIES: dict[str, Family] = {
    "poisson": Poisson(),
    "negative-binomial": NegativeBinomial(),
    "geometric": Geometric(),
    "binomial": Binomial(),
    "com-poisson": ComPoisson(),
}
_MOST_CHECKED = 4e6  # Rows times counts, which take some seconds.


@dataclass(frozen=True)
class Counts(Model[CountFit]):
    """Regression for counts, by maximum likelihood or on pairs of neighbouring counts.

    With no rule, ``fit`` maximises the likelihood, which is the log rule on all counts at once. A
    binary rule that is named goes on every edge {y, y + 1} with weight y + 1, and needs no
    normalising constant; ``pr.local.pair`` chooses other weights and edges.

    With ``cliques="all"`` any rule scores each row's whole distribution, and a ``pair``'s
    ``lowest``, ``highest`` and ``without`` truncate it.

    Args:
        formula: Such as ``"y ~ age + C(region)"``. It can hold columns and the usual transforms,
            and runs no other code.
        family: ``"poisson"``, ``"negative-binomial"``, ``"geometric"``, ``"binomial"``,
            ``"com-poisson"`` or a ``Ratio``.
        exposure: The column of each row's time at risk or size. Its log is added to the predictor.
        dispersion: For COM-Poisson, the right side of a formula for log ν.
        trials: For a binomial or a ``Ratio``, the largest possible count: a column or a number.
        invalid: Whether to refuse rows with a bad cell or count, or to drop and count them.
        cliques: ``"pairs"`` or ``"all"``, whatever the rule; ``fit`` takes it too.
        zeros: ``"hurdle"`` gives the chance of a positive count a logistic regression of its own,
            and ``"inflated"`` gives one to the chance of a structural zero.
        zero_formula: The right side of that regression; by default, that of ``formula``.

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
    cliques: str | None = None
    zeros: Literal["hurdle", "inflated"] | None = None
    zero_formula: str | None = None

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
        if self.cliques is not None:
            require_choice("the cliques of counts", self.cliques, ("pairs", "all"))
        if self.zeros is not None:
            require_choice("zeros", self.zeros, tuple(ZEROS))
        elif self.zero_formula is not None:
            raise InputError(
                "--zero-formula (zero_formula=) needs --zeros hurdle or --zeros inflated (zeros=)."
            )

    @property
    def ratios(self) -> Family:
        """The family as an object."""
        family = FAMILIES[self.family] if isinstance(self.family, str) else self.family
        family = family if self.dispersion is None else LogComPoisson()
        return family if self.zeros is None else ZEROS[self.zeros](family)

    @property
    def name(self) -> str:
        return self.ratios.name

    @property
    def default_rule(self) -> Rule:
        return self.ratios.default_rule if self.cliques == "pairs" else Likelihood()

    def on_cliques(self, cliques: str) -> Counts:
        return replace(self, cliques=cliques)

    def scoring(self, rule: Rules) -> Scoring:
        """A rule, placed on this model's cliques."""
        one = as_rule(rule) if isinstance(rule, str) else self.one_rule(rule)
        whole = isinstance(one, Likelihood) if self.cliques is None else self.cliques == "all"
        return (WholeClique if whole else PairCliques).of(one)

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
        free = others(columns, *formula.counted)
        if self.zeros is not None:
            own = _right_side(self.zero_formula, free, "zero formula")
            designs.append(designs[0] if own is None else Design.of(own, tables))
        own = _right_side(self.dispersion, free, "dispersion") or parse("1", free)
        designs += [Design.of(own, tables)] * (1 + len(self.ratios.extras) - len(designs))
        layout = CountLayout(formula.response, tuple(designs), exposure, self.trials, self.invalid)
        scoring = self.scoring(rule)
        if self.zeros is not None and not scoring.holds(np.zeros(1))[0]:
            raise InputError(
                "--zeros (zeros=) models the zeros, and this fit leaves them out. Choose one or "
                "the other."
            )
        layout, pieces, account = layout.learn(tables, weighting, scoring.holds)
        problem = CountProblem(self.ratios, scoring, layout, pieces, account)
        problem.summed = not isinstance(self.family, str)
        problem.may_use_pairs = self.cliques is None
        return problem

    def for_check(
        self, data: Any, weighting: Weighting, fit: CountFit
    ) -> tuple[CountProblem, Floats]:
        """A likelihood fit is checked on all counts, which has more power, unless that is slow."""
        model, rule = self.on_cliques(fit.cliques), fit.rule
        quick = fit.n * max(fit.observed[0, -1], 40) <= _MOST_CHECKED
        if fit.cliques == "pairs" and fit.is_likelihood and quick:
            model, rule = self.on_cliques("all"), log
        elif fit.cliques == "all" and not quick and not isinstance(rule, AdditiveRule):
            model, rule = self.on_cliques("pairs"), log
        problem = model.problem(data, rule, weighting)
        problem.prepare_check()
        return problem, fit.estimate

    def rows(self, data: Any, weighting: Weighting) -> Rows:
        return Screen(Table.of(data), weighting, totals=True).rows(every=True)

    def scores(self, data: Any, rule: Rules, fit: CountFit) -> Floats:
        table, scoring = Table.of(data), fit.scoring_under(rule)
        keep, y = fit.layout.usable(table), fit.layout.counts(table)
        scores = np.where(keep, 0.0, np.nan)  # A count that the rule leaves out scores 0.
        keep[keep] = scoring.holds(y[keep])
        if keep.any():
            covariates = fit.layout.covariates(table.take(keep), coded=True)
            rows = Rows.plain(int(keep.sum()))
            block = count_block(scoring, self.ratios, y[keep], covariates, rows)
            scores[keep] = block.row_scores(fit.estimate)
        return scores


def _right_side(text: str | None, columns: list[str], what: str) -> Formula | None:
    """A formula that has no counts and no offset, if one is given."""
    if text is None:
        return None
    formula = parse(text.strip().removeprefix("~") if isinstance(text, str) else text, columns)
    if formula.response is not None or formula.offset is not None:
        raise InputError(f"Give the {what} as 'a + b', not {text!r:.60}.")
    return formula
