"""The ways to say that forecasts are something other than probabilities."""

from __future__ import annotations

import re
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any, Literal

from propriety._base.errors import InputError, listing, require_choice
from propriety._base.types import Floats
from propriety.data.alignment import leaves, mapped
from propriety.forecasts.inputs.forecast import Forecast
from propriety.rules.base import Rule

# The forms that have a column for each outcome, or one for the event, as probabilities do.
SCALES = ("logits", "log-probabilities", "odds", "weights")
# The forms that describe counts, with the parameters of those that can be written as text.
FAMILIES = {"poisson": ("MEAN",), "negative-binomial": ("MEAN", "SIZE")}
COUNTS = (*FAMILIES, "distribution", "log-weights")
_WRITTEN = re.compile(
    rf"(?:(.+?):)?\s*({'|'.join([*SCALES, *FAMILIES, 'samples']).replace('-', '[-_ ]?')})"
    r"\s*\((.*)\)\s*",
    re.IGNORECASE | re.DOTALL,
)


@dataclass(frozen=True, eq=False, repr=False)
class Form:
    """Unchecked values, and what they are. ``logits``, ``odds`` and the like make one.

    Attributes:
        kind: One of ``SCALES`` or ``COUNTS``, or ``"samples"``.
        values: Arrays or the names of columns; for counts, a mapping of the parameters.
        option: How to remove a margin; whether scores are fair; a distribution or a function.
        counts: Whether draws are counts even if they are all 0 or 1.
    """

    kind: str
    values: Any = None
    option: Any = None
    counts: bool = False

    def __repr__(self) -> str:
        return f"<Forecasts held as {self.kind}>"

    def scored_by(self, rule: Rule, outcome: Any, labels: Any, event: Any) -> Floats:
        """Each case's score. ``Rule.score`` hands over to this."""
        from propriety.forecasts.inputs.request import Request

        cases = Request(outcome, self, labels=labels, event=event).read()
        if cases.dropped:
            raise InputError(
                f"Some cases cannot be scored: {listing(cases.dropped)}. pr.evaluate drops and "
                "counts cases with missing values."
            )
        return cases.scores("forecast", cases.matched(rule))


def logits(values: Any) -> Form:
    """Logits: a column for each outcome, or one column of the event's log-odds.

    They stay in logarithms, so that the log score is exact however confident they are.
    ``values`` is written as probabilities would be: an array, a frame, or the names of columns.

    Examples:
        >>> import propriety as pr
        >>> pr.evaluate([0, 1], logits([[800, -800], [800, -800]]), "log").score
        800.0
    """
    return Form("logits", values)


def log_probabilities(values: Any) -> Form:
    """Natural logarithms of probabilities: a column for each outcome, or one for the event."""
    return Form("log-probabilities", values)


def odds(values: Any, method: Literal["proportional", "shin"] = "proportional") -> Form:
    """A bookmaker's decimal odds, a column for each outcome. The result notes the margin.

    Args:
        values: What a stake of 1 returns, itself included.
        method: The reciprocals of the odds sum to 1 plus a margin. ``"proportional"`` divides them
            by their sum. ``"shin"`` takes relatively more from the outsiders.

    Examples:
        >>> import propriety as pr
        >>> pr.evaluate([1], odds([[1.9, 1.9]]), "brier").score
        0.25
    """
    require_choice("method", method, ("proportional", "shin"))
    return Form("odds", values, method)


def weights(values: Any) -> Form:
    """Weights of any size, such as votes, a column for each outcome. Each row is scaled to 1."""
    return Form("weights", values)


def samples(values: Any, fair: bool = True, *, counts: bool = False) -> Form:
    """Draws from each forecast, or the members of an ensemble: a row a case and a column a draw.

    Draws are counts or labels, and may be any numbers if ``above=`` makes an event of them.
    Missing draws are ignored, so ensembles may differ in size.

    Args:
        values: An array, a frame, a list of columns, or a pattern such as ``"member_*"``.
        fair: Give Brier and ranked scores whose expectation is that of the distribution which was
            sampled, whatever the number of draws. False scores the draws' shares as they are.
        counts: Take the draws for counts even if they and the outcomes are all 0 or 1, as a small
            batch of rare counts may be. Otherwise those are the draws of an event.

    Examples:
        >>> import propriety as pr
        >>> pr.evaluate([3], samples([[1, 2, 3, 6]], fair=False), "rps").score
        0.5
    """
    return Form("samples", values, bool(fair), counts)


def poisson(mean: Any) -> Form:
    """Poisson forecasts of counts, from an array or column of means."""
    return Form("poisson", {"mean": mean})


def negative_binomial(mean: Any, size: Any) -> Form:
    """Negative binomial forecasts of counts, whose variance is mean + mean²/size."""
    return Form("negative-binomial", {"mean": mean, "size": size})


def distribution(frozen: Any) -> Form:
    """A frozen SciPy distribution, for ``rule.score``. Other functions take one as it is.

    Examples:
        >>> import propriety as pr, scipy.stats
        >>> pr.rules.log.score([0, 0], distribution(scipy.stats.poisson([1, 2.5])))
        array([1. , 2.5])
    """
    return Form("distribution", {}, frozen)


def log_weights(function: Any, *parameters: Any) -> Form:
    """Forecasts of counts that are known only up to a constant, for ``pr.local.pair`` to score.

    Args:
        function: ``function(k, *parameters)`` takes a count for each case, and gives the logarithm
            of its weight in that case's forecast. It is asked only about the outcomes and the
            counts next to them. Or give a list with a function of k for each case.
        parameters: Arrays or columns with a value a case, or numbers.

    Examples:
        >>> import numpy as np, propriety as pr
        >>> geometric = log_weights(lambda k, ratio: k * np.log(ratio), [0.5, 0.25])
        >>> round(pr.evaluate([0, 0], geometric, pr.local.pair()).score, 4)
        0.3143
    """
    named = {f"parameter {place}": one for place, one in enumerate(parameters, 1)}
    return Form("log-weights", named, function)


def form_of(spec: Any) -> Form | None:
    """The form of one forecaster, unless it is given as plain probabilities."""
    if isinstance(spec, Form):
        return spec
    if _is_scipy(spec) or isinstance(spec, Forecast) or _is_fit(spec):
        return distribution(spec)
    several = isinstance(spec, list | tuple) and spec
    return log_weights(spec) if callable(spec[0] if several else spec) else None


def _is_scipy(spec: Any) -> bool:
    return any(base.__module__.startswith("scipy.stats") for base in type(spec).__mro__)


def _is_fit(spec: Any) -> bool:
    return hasattr(type(spec), "distribution") or hasattr(type(spec), "logpmf")


def written(text: str) -> tuple[str | None, Form] | None:
    """The forecaster's name and the form of its columns, if this is ``[NAME:]form(COLUMNS)``."""
    found = _WRITTEN.fullmatch(text)
    if found is None:
        return None
    kinds = {kind.replace("-", ""): kind for kind in (*SCALES, *FAMILIES, "samples")}
    kind = kinds[re.sub("[-_ ]", "", found[2].lower())]
    option = {"odds": "proportional", "samples": True}.get(kind)
    return found[1] and found[1].strip(), Form(kind, found[3].strip(), option)


def bare(spec: Any) -> Any:
    """Forecasters with their values in place of their forms."""
    return mapped(lambda one: one.values if isinstance(one, Form) else one, spec)


def refilled(spec: Any, values: Any) -> Any:
    """The reverse of ``bare``: these values, in the forms that ``spec`` has."""
    if isinstance(spec, Mapping):
        return {name: refilled(one, values[name]) for name, one in spec.items()}
    return replace(spec, values=values) if isinstance(spec, Form) else values


def frozen_parameters(spec: Any) -> list[Any]:
    """The parameters of any frozen SciPy distributions among these forecasters."""
    every = (one.option if isinstance(one, Form) else one for one in leaves(spec))
    frozen = (one for one in every if _is_scipy(one) and hasattr(one, "kwds"))
    return [x for one in frozen for x in (*one.args, *one.kwds.values())]


def usual_rules(forecast: Any) -> tuple[Any, ...]:
    """The rules to use if the user names none: Brier and log, where the forms allow them."""
    every = [*forecast.values()] if isinstance(forecast, Mapping) else [forecast]
    if isinstance(forecast, list | tuple) and forecast and isinstance(forecast[0], str):
        every = [*forecast]
    kinds = {found[1].kind for one in every if isinstance(one, str) and (found := written(one))}
    kinds |= {form.kind for form in map(form_of, every) if form}
    if "log-weights" in kinds:
        from propriety.local.pair_rule import pair

        return (pair(),)
    return ("brier",) if "samples" in kinds else ("brier", "log")
