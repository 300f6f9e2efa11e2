"""The variance that an estimate would have at given true parameters, by summing over outcomes."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import ArrayLike

from propriety._base.errors import EstimateError, InputError, listing
from propriety._base.types import Floats
from propriety.fitting.cliques import Block
from propriety.fitting.matrices import collinear_parameters
from propriety.rules.inputs import numbers

Parameters: TypeAlias = ArrayLike | Mapping[str, ArrayLike]
"""Values in the order of a fit's ``estimate``, or by name."""


class Variances(NamedTuple):
    """From one observation: each rule's (rules, P, P) covariance, and maximum likelihood's."""

    names: Sequence[str]
    covariance: Floats
    bound: Floats


def flattened(parts: Mapping[str, Any], what: str) -> dict[str, float]:
    """Named numbers and arrays as single parameters, such as ``rate`` and ``worth[2]``."""
    return {
        f"{name}[{','.join(map(str, index))}]" if index else str(name): float(value)
        for name, part in parts.items()
        for index, value in np.ndenumerate(numbers(part, f"{what} of {name}"))
    }


def as_vector(parameters: Parameters, names: Sequence[str]) -> Floats:
    """A finite value for each of these parameters."""
    if isinstance(parameters, Mapping):
        given = flattened(parameters, "The value")
        parameters = [given[name] for name in names] if given.keys() == set(names) else []
    theta = np.atleast_1d(numbers(parameters, "parameters"))
    if theta.shape != (len(names),) or not np.isfinite(theta).all():
        raise InputError(f"parameters must give a finite value for each of {listing(names)}.")
    return theta


def expected_sandwich(
    blocks: Iterable[Block], theta: Floats, names: Sequence[str], how: str
) -> Floats:
    """H⁻¹JH⁻¹ from blocks of every outcome, with its probability as its frequency.

    Args:
        blocks: Those blocks, whose sums are then expectations.
        theta: The true parameters.
        names: Their names.
        how: The method, for a message: "under brier".
    """
    hessian, middle = np.zeros((2, len(theta), len(theta)))
    for block in blocks:
        hessian += block.totals(theta, 2).hessian
        middle += block.variability(theta)
    bread = checked_inverse(hessian, names, how)
    return np.asarray(bread @ middle @ bread)


def checked_inverse(information: Floats, names: Sequence[str], how: str) -> Floats:
    """The inverse of an expected curvature, or the parameters that it leaves free."""
    if not np.isfinite(information).all():
        raise EstimateError(f"The variance {how} overflows at these parameters.")
    if collinear := collinear_parameters(information, names):
        raise EstimateError(f"Not identified {how}: {listing(collinear)}.")
    return np.asarray(np.linalg.inv(information))
