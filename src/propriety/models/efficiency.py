"""How much precision a rule and its cliques give up against maximum likelihood."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from propriety._base.errors import InputError
from propriety._base.result import Grid, Record, Result, result
from propriety._base.types import Floats
from propriety.fitting.efficiency import Parameters, Variances
from propriety.fitting.estimate import checked_pair
from propriety.fitting.problem import Model, Rules
from propriety.models.counts import efficiency as counts
from propriety.models.counts.model import Counts
from propriety.models.custom import efficiency as custom
from propriety.models.custom.base import CustomModel
from propriety.models.fields.lattice import efficiency as lattice
from propriety.models.fields.lattice.model import Lattice
from propriety.models.fields.network import efficiency as network
from propriety.models.fields.network.model import Ising
from propriety.rules.base import Rule

_NAMED_CLIQUES = ("sites", "pairs", "2x2", "3x3", "all")


@result
class Efficiency(Result):
    """The asymptotic variances of minimum-score estimates, beside that of maximum likelihood.

    Attributes:
        names: The parameters.
        rules: The rules' names, with those of their cliques if any were chosen.
        covariance: (rules, P, P): n times the covariance of each rule's estimate, H⁻¹JH⁻¹.
        bound: (P, P): the same for maximum likelihood, the inverse of Fisher's information.
    """

    names: Sequence[str]
    rules: Sequence[str]
    covariance: Floats
    bound: Floats

    @property
    def efficiency(self) -> Floats:
        """(rules, P): the variance of maximum likelihood over the rule's, for each parameter."""
        return np.asarray(np.diag(self.bound) / np.diagonal(self.covariance, axis1=1, axis2=2))

    @property
    def overall(self) -> Floats:
        """For each rule, the P-th root of the ratio of determinants, which no recoding changes."""
        gap = np.linalg.slogdet(self.bound)[1] - np.linalg.slogdet(self.covariance)[1]
        return np.asarray(np.exp(gap / len(self.names)))

    def records(self) -> Sequence[Record]:
        return [
            {"rule": rule, "name": name, "efficiency": float(value)}
            for rule, row in zip(self.rules, self.efficiency, strict=True)
            for name, value in zip(self.names, row, strict=True)
        ]

    def summary(self) -> Sequence[str | Grid]:
        best = int(self.overall.argmax())
        rows = [
            {
                "rule": rule,
                "overall": overall,
                "lowest": each.min(),
                "for": self.names[each.argmin()],
            }
            for rule, overall, each in zip(self.rules, self.overall, self.efficiency, strict=True)
        ]
        verdict = (
            f"{self.rules[best]}{' does best: it' if len(rows) > 1 else ''} has "
            f"{self.overall[best]:.1%} of the efficiency of maximum likelihood."
        )
        return [verdict, Grid(rows, "Asymptotic efficiency, if the model is true")]


def asymptotic_efficiency(
    model: Model[Any],
    parameters: Parameters,
    rule: Rule | str | Sequence[Rule | str] | None = None,
    *,
    cliques: Any = None,
    data: Any = None,
    points: ArrayLike | None = None,
) -> Efficiency:
    """The efficiency of rules and cliques against maximum likelihood, at given true parameters.

    It is exact, by summing over up to 2²⁰ outcomes, except on a lattice of more than 1,024 joint
    states. There it comes from 1,024 Gibbs draws, and has a standard error of up to 0.025.

    Args:
        model: ``Ising``, ``CategoricalNetwork``, ``Lattice``, ``Counts``, or one of your own.
        parameters: The true values, in the order of a fit's ``estimate`` or by name.
        rule: A rule, or several to choose from. The default is the model's.
        cliques: As in ``fit``, or a list of their names to choose from, each under every rule.
        data: Data such as you would fit, which gives the variables, their states and any
            covariates. For a lattice it may be a shape, and is (32, 32) by default.
        points: For your own model on an endless space, the points that hold all but a negligible
            probability.

    Examples:
        >>> import propriety as pr
        >>> agreement = pr.models.LogLinear(lambda x: x[:, 0] == x[:, 1], pr.local.Product([2, 2]))
        >>> asymptotic_efficiency(agreement, [1.0], pr.rules.brier).efficiency.round(9)
        array([[1.]])
    """
    rules: Sequence[Any] = rule if isinstance(rule, list | tuple) and rule else [rule]
    listed = isinstance(cliques, list | tuple) and len(cliques) > 0
    several = listed and all(isinstance(each, str) and each in _NAMED_CLIQUES for each in cliques)
    labels, found = [], []
    for choice in cliques if several else [cliques]:
        pairs = [checked_pair(model, each, choice) for each in rules]
        found.append(_variances(pairs[0][0], parameters, [r for _, r in pairs], data, points))
        on = "" if choice is None else f" on {choice if isinstance(choice, str) else 'the blocks'}"
        labels += [_name(each) + on for _, each in pairs]
    covariance = np.concatenate([each.covariance for each in found])
    return Efficiency(
        names=found[0].names, rules=labels, covariance=covariance, bound=found[0].bound
    )


def _name(rule: Rules) -> str:
    each = [rule] if isinstance(rule, Rule) else rule.values()
    return ", ".join(dict.fromkeys(one.name for one in each))


def _variances(
    model: Model[Any], parameters: Parameters, rules: Sequence[Rules], data: Any, points: Any
) -> Variances:
    if isinstance(model, CustomModel):
        return custom.variances(model, parameters, rules, data, points)
    if points is not None:
        raise InputError(f"points= is for models of your own: {model.name} lists its outcomes.")
    if isinstance(model, Ising):
        return network.variances(model, parameters, rules, data)
    if isinstance(model, Counts):
        return counts.variances(model, parameters, rules, data)
    if isinstance(model, Lattice):
        each = [model.one_rule(rule) for rule in rules]
        return Variances(*lattice.variances(model, parameters, each, like=data))
    raise InputError(
        f"Efficiency needs a sum over the outcomes, and the {model.name} model has too many. For a "
        "few columns of an alignment, use CategoricalNetwork."
    )
