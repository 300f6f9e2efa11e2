"""A fitted model, and the inference that follows from its covariance."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike

from propriety._base.errors import EstimateError, InputError, ProprietyError, listing
from propriety._base.result import Grid, Record, Result, result, show
from propriety._base.types import Floats
from propriety.data.rows import Weighting
from propriety.fitting import text
from propriety.fitting.covariance import combined_df
from propriety.fitting.matrices import (
    COLLINEAR,
    least_eigenvalue,
)
from propriety.fitting.problem import GivenRules, Model, Rules, as_rules, known_to_differ
from propriety.fitting.student import critical_value, p_value
from propriety.rules.base import Rule
from propriety.rules.inputs import numbers

if TYPE_CHECKING:
    from propriety.fitting.adequacy import Check


@result
class Wald(Result):
    """A test of linear restrictions on a fit's parameters.

    Attributes:
        statistic: W, the squared distance from the restrictions in standard errors.
        df: q, the number of restrictions.
        p_value: With r the fit's ``rank``, W·(r - q + 1)/(q·r) is taken to be F on q and d degrees
            of freedom, as Hotelling's T² is. If the fit's intervals are normal, W is chi-squared.
        denominator_df: d, the lesser of r - q + 1 and the restrictions' own degrees of freedom;
            None for the chi-squared.
        variance: How the fit's covariance was computed.
    """

    statistic: float
    df: int
    p_value: float
    denominator_df: float | None = None
    variance: str = "sandwich"

    def records(self) -> Sequence[Record]:
        second = {} if self.denominator_df is None else {"denominator_df": self.denominator_df}
        return [{"statistic": self.statistic, "df": self.df, **second, "p_value": self.p_value}]

    def summary(self) -> Sequence[str | Grid]:
        return [Grid(self.records(), f"Wald test, with the {self.variance} covariance")]


@result
class Fit(Result):
    """The parameters that minimise a total score.

    Attributes:
        model: What was fitted.
        rule: The rule that fitted it.
        names: The parameters, in the order of ``estimate``.
        estimate: Their values.
        covariance: Their covariance, if it was computed.
        variance_method: How: ``"jackknife"``, ``"sandwich"``, or a model's own method.
        df: Each parameter's degrees of freedom for Student's t; None if intervals are normal.
        rank: The most restrictions that the covariance can test together, if that is known.
        fingerprint: What tells this fit's rows, variables and weights from others.
        optimism: The trace of H⁻¹J: how much worse the total score would be on fresh data.
        objective: The summed score, plus any penalty.
        iterations: The solver's steps.
        n: The observations used.
        dropped: The rows left out; the notes give the reasons.
        converged: Always true, since a fit that does not converge raises ``EstimateError``.
    """

    model: Model[Any]
    rule: Rules
    names: Sequence[str]
    estimate: Floats
    covariance: Floats | None
    optimism: float | None
    objective: float
    iterations: int
    n: int
    dropped: int
    converged: bool = True
    variance_method: str = "sandwich"
    df: Floats | None = None
    rank: float | None = None
    fingerprint: float | None = None

    @property
    def se(self) -> Floats | None:
        """Standard errors, if the covariance was computed; NaN where the clusters support none."""
        if self.covariance is None:
            return None
        errors = np.sqrt(np.maximum(np.diag(self.covariance), 0.0))
        return errors if self.df is None else np.where(np.isnan(self.df), np.nan, errors)

    @property
    def rule_name(self) -> str:
        """The rule's name, or the names of the rules."""
        rules = [self.rule] if isinstance(self.rule, Rule) else self.rule.values()
        return listing(dict.fromkeys(rule.name for rule in rules))

    @property
    def information_criterion(self) -> float:
        """The objective plus its optimism. It ranks models fitted by one rule to the same data."""
        if self.optimism is None:
            raise self._no_covariance()
        return self.objective + self.optimism

    @property
    def responses(self) -> Sequence[str]:
        """The variables whose values are scored, if the model knows them by name."""
        return ()

    def same_rows(self, other: Fit) -> bool:
        """False if the other fit is known to be of other rows, values or weights."""
        return not known_to_differ(self.fingerprint, other.fingerprint)

    def same_scale(self, other: Fit, rule: Rules | None) -> bool:
        """False if the two are known to score differently, under their own rules or this one."""
        return len({getattr(fit.model, "cliques", None) or "sites" for fit in (self, other)}) == 1

    def _remember(self, data: Any, weighting: Weighting) -> None:
        # Not a field, so that it is neither saved nor copied by ``dataclasses.replace``.
        vars(self)["_source"] = data, weighting

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "_source"}

    def check(
        self,
        data: Any = None,
        *,
        weight: str | ArrayLike | None = None,
        frequency: str | ArrayLike | None = None,
        cluster: Any = None,
        time: str | ArrayLike | None = None,
    ) -> Check:
        """Test the model: are its conditional probabilities calibrated, and do two rules agree?

        A fresh fit refers to its data, and needs no arguments. One that was saved or pickled holds
        none: give it the data and keywords that ``pr.fit`` had.
        """
        weighting = Weighting(weight, frequency, cluster, time=time)
        if data is not None:
            return self._check(data, weighting)
        if "_source" not in vars(self) or not weighting.plain:
            raise InputError(text.NO_DATA)
        return self._check(*vars(self)["_source"])

    def _check(self, data: Any, weighting: Weighting) -> Check:
        from propriety.fitting.adequacy import check

        return check(self, data, weighting)

    def appendix(self) -> Result | str | None:
        if "_source" not in vars(self):
            return None
        try:
            return self.check()
        except ProprietyError as error:
            return f"The model could not be checked. {error}"

    def _no_covariance(self) -> InputError:
        return InputError(
            "This fit has no covariance: it is penalised, has too little data, or was made without "
            "standard errors."
        )

    def interval(self, level: float = 0.95) -> Floats:
        """(parameters, 2): the lower and upper ends of confidence intervals."""
        if (se := self.se) is None:
            raise self._no_covariance()
        reach = critical_value(level, self.df) * se
        return np.column_stack([self.estimate - reach, self.estimate + reach])

    def p_values(self, supposed: Floats | float = 0.0) -> Floats:
        """Each parameter's two-sided p-value against a supposed value; NaN if its error is 0."""
        if (se := self.se) is None:
            raise self._no_covariance()
        return p_value((self.estimate - supposed) / np.where(se > 0, se, np.nan), self.df)

    def wald(
        self, hypothesis: str | Sequence[str] | Mapping[str, float] | Any, value: ArrayLike = 0.0
    ) -> Wald:
        """Test that parameters, or linear combinations of them, equal ``value``.

        Args:
            hypothesis: A name, several names, a mapping from names to their supposed values, or a
                matrix with a row of coefficients for each restriction.
            value: What they are supposed to equal.
        """
        from scipy.special import chdtrc, fdtrc

        if self.covariance is None:
            raise self._no_covariance()
        if isinstance(hypothesis, Mapping):
            return self.wald(list(hypothesis), list(hypothesis.values()))
        contrast = self._contrast([hypothesis] if isinstance(hypothesis, str) else hypothesis)
        target = numbers(value, "value")
        if target.shape not in ((), (len(contrast),)):
            raise InputError(f"value must be one number, or {len(contrast)}: one a restriction.")
        if not (np.isfinite(target).all() and np.isfinite(contrast).all()):
            raise InputError("The coefficients and values of a hypothesis must be finite numbers.")
        variance = contrast @ self.covariance @ contrast.T
        count = len(contrast)
        rank = math.inf if self.df is None else self.rank or float(self.df.max())
        if least_eigenvalue(variance) < COLLINEAR or rank < count:
            raise EstimateError(
                "No Wald test exists: the restrictions repeat each other, or there are too few "
                "rows or clusters to test so many."
            )
        gap = contrast @ self.estimate - target
        statistic = float(gap @ np.linalg.solve(variance, gap))
        if self.df is None:
            left, p = None, chdtrc(count, statistic)
        else:
            own = count / float((1 / combined_df(contrast, self.covariance, self.df)).sum())
            if math.isnan(own):
                raise EstimateError("No Wald test exists: a parameter in it has no standard error.")
            left = min(own, rank - count + 1)
            p = fdtrc(count, left, statistic * (rank - count + 1) / (count * rank))
        return Wald(
            statistic=statistic,
            df=count,
            p_value=float(p),
            denominator_df=left,
            variance=self.variance_method,
        )

    def _contrast(self, hypothesis: Any) -> Floats:
        names = list(self.names)
        if len(hypothesis) and all(isinstance(item, str) for item in hypothesis):
            if unknown := [name for name in hypothesis if name not in names]:
                raise InputError(f"No parameter is called {unknown[0]!r}: {listing(names)} are.")
            return np.array([[name == each for each in names] for name in hypothesis], dtype=float)
        contrast = np.atleast_2d(numbers(hypothesis, "hypothesis"))
        if contrast.shape[1:] != (len(names),):
            raise InputError(f"A restriction needs {len(names)} coefficients, one a parameter.")
        return contrast

    def score(self, data: Any, rule: GivenRules | None = None) -> Floats:
        """The score of each row of new data, under the fit's rule or another; NaN if incomplete."""
        return self.model.scores(data, self.rule if rule is None else as_rules(rule), self)

    def records(self) -> Sequence[Record]:
        rows: list[dict[str, Any]] = [
            {"name": name, "estimate": float(value), "se": None}
            for name, value in zip(self.names, self.estimate, strict=True)
        ]
        if (errors := self.se) is not None:
            table = np.column_stack([errors, self.interval(), self.p_values()])
            table[np.isnan(table[:, 1]), 3] = np.nan  # What bears no interval bears no test.
            for row, values in zip(rows, table.tolist(), strict=True):
                known = (None if math.isnan(value) else value for value in values)
                row.update(zip(("se", "lower", "upper", "p_value"), known, strict=True))
        return rows

    def heading(self) -> str:
        """One sentence on what was fitted."""
        return (
            f"{self.model.name} model fitted to {self.n:,} observations under the "
            f"{self.rule_name} rule: objective {self.objective:.8g}."
        )

    def summary(self) -> Sequence[str | Grid]:
        if self.covariance is None:
            return [self.heading(), Grid([_without(row, "se") for row in self.records()])]
        title = f"Estimates, with {self.variance_method} standard errors and 95% intervals"
        criterion = f"Information criterion: {show(self.information_criterion)}."
        return [self.heading(), Grid(self.records(), title), criterion]

    def overview(self) -> dict[str, Any]:
        """The JSON keys that every fit has."""
        return {
            "model": self.model.name,
            "rule": self.rule_name,
            "n": self.n,
            "dropped": self.dropped,
            "objective": self.objective,
            "converged": self.converged,
            "iterations": self.iterations,
            "variance": None if self.covariance is None else self.variance_method,
        }

    def to_dict(self) -> dict[str, Any]:
        return {**self.overview(), "parameters": list(self.records())}


def _without(row: Record, key: str) -> Record:
    return {name: value for name, value in row.items() if name != key}
