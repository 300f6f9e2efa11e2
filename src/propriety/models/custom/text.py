"""The wording of the results of users' own models."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np

from propriety._base.errors import listing, plural

if TYPE_CHECKING:
    from propriety.models.custom.result import CustomFit

NOT_STRICT = (
    "The rule is not known to be strictly proper on this neighbourhood, so it may not tell all "
    "distributions apart."
)
ALL_ALIKE = (
    "No standard errors exist: the estimate suits every row alike, so the data shows nothing of "
    "its variance."
)
TOO_SMALL = "No standard errors exist: one observation with so few cliques cannot support them."
NOT_MIXING = (
    "Gibbs sampling does not forget where it starts: the model may have modes far apart, or "
    "weights with no finite sum. To take draws as they stand after a set number of sweeps, give "
    "sample its sweeps=."
)


def heading(fit: CustomFit) -> str:
    """What was fitted, given what, and how."""
    model = fit.model
    given = f", given {listing(model.covariates)}," if model.covariates else ""
    ridge = ", with a ridge penalty" if np.any(model.penalties(fit.names)) else ""
    return (
        f"{model.name} fitted to {plural(fit.n, 'observation')}{given} by {fit.rule_name}{ridge}: "
        f"objective {fit.objective:.8g}."
    )


def simulated(draws: int) -> str:
    """The assumption behind errors by simulation."""
    return (
        f"With one observation, the standard errors come from {draws:,} draws from the fitted "
        "model. They hold only if that model is right."
    )


def not_simulated(reason: str) -> str:
    """Why one observation has no errors."""
    return f"No standard errors exist: one observation needs draws from the fitted model. {reason}"


def degenerate(name: str, observed: float, drawn: float) -> str:
    """How draws from a fit are unlike its data."""
    return (
        f"The model is degenerate or does not fit: the statistic of {name} is {observed:.6g} in "
        f"the data, but {drawn:.6g} on average in draws from the fit."
    )


def no_minimum(parameters: Sequence[str], trouble: str | None) -> str:
    """What to try when a model that is not log-linear has no minimum in reach."""
    along = f", along {listing(parameters)}" if parameters else ""
    message = (
        f"The fit found no minimum from its starting values{along}. Try a start nearer the data. "
        "If every start fails, the score may have no minimum: a parameter goes to infinity, or the "
        "model is not smooth."
    )
    if trouble:
        message += (
            f" On the way, {trouble}: write the model so that every value of the parameters is "
            "allowed, for instance with the logarithm of a positive one."
        )
    return message


def unidentified(collinear: Sequence[str]) -> str:
    """The parameters that the cliques do not tell apart."""
    return (
        f"No estimate exists, because the parameters are not identified: {listing(collinear)} can "
        "change without changing the model on any observation's cliques. Fix "
        f"{'it' if len(collinear) == 1 else 'one of them'} at a constant."
    )
