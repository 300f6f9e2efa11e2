"""How a formula behaves on unnormalised weights, and at their boundary."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

from propriety._base.errors import InputError
from propriety._base.types import Floats
from propriety.check.verdict import Verdict, apart, generator, vector
from propriety.local.theory.mobius import falling_corner
from propriety.rules.base import Rule
from propriety.rules.loss_table import TOLERANCE, Scores
from propriety.rules.search import scattered
from propriety.rules.spelling import as_rule

# Powers of 2 scale without rounding. The others catch what only they would let through.
_FACTORS = (2.0, 0.5, 3.0, 0.1, 2.0**10, 2.0**-10, 2.0**20, 2.0**-20)


def homogeneous(
    score: Callable[[int, Floats], Any],
    outcomes: int = 3,
    *,
    degree: float = 0,
    samples: int = 4000,
    tolerance: float = TOLERANCE,
    seed: int | None = 0,
) -> Verdict:
    """Look for positive weights α and a factor c with score(x, c·α) ≠ c^degree·score(x, α).

    The formula is given the weights as they are. For an entropy H, pass ``lambda x, a: H(a)`` and
    ``degree=1``. Other arguments are as for ``proper``.

    Returns:
        A verdict whose ``counterexample`` is None or ``(x, α, c)``.

    Examples:
        >>> bool(homogeneous(lambda x, a: -a[x] / np.linalg.norm(a)))
        True
        >>> bool(homogeneous(lambda x, a: -np.log(a[x])))
        False
    """
    if isinstance(score, Rule | str):
        raise InputError(
            "A Rule takes probabilities, so its extension to weights is homogeneous by definition. "
            "To learn whether it needs their total, use pr.check.local with extension=True."
        )
    if not abs(degree) <= 10:
        raise InputError(f"degree must be from -10 to 10, not {degree}.")
    scores, rng = Scores(score, outcomes, tolerance), generator(samples, seed)
    alpha, x = scattered(samples, outcomes, rng), rng.integers(outcomes, size=samples)
    factor = np.resize(_FACTORS, samples)
    plain, scaled = scores.at(x, alpha), scores.at(x, alpha * factor[:, None])
    change = scores.change(plain, scaled / factor**degree)
    verdict = Verdict(
        claim=f"homogeneous of degree {degree:g}",
        searched=f"{samples:,} weights on {outcomes} outcomes, scaled by 2^-20 to 2^20",
    )
    if change.max() <= 0:
        return verdict
    simplest = factor == next(c for c in _FACTORS if (change[factor == c] > 0).any())
    row = np.where(simplest, change, -np.inf).argmax()
    found, due = apart(scaled[row], plain[row] * factor[row] ** degree)
    evidence = (
        f"when x = {x[row]}, multiplying {vector(alpha[row])} by {factor[row]:g} gives {found} in "
        f"place of {due}"
    )
    example = (int(x[row]), alpha[row], float(factor[row]))
    return replace(verdict, counterexample=example, evidence=evidence)


def regular(entropy: Rule | str | Callable[[Floats], Any], outcomes: int | None = None) -> Verdict:
    """Look for a corner of the simplex towards which a concave entropy falls without limit.

    An entropy with no such corner is regular: it has a finite limit on the whole boundary. Three
    values decide, so one that settles as slowly as p^0.007 is taken to fall for ever.

    Args:
        entropy: A function of one vector of probabilities, or a rule for its entropy.
        outcomes: As for ``proper``.

    Returns:
        A verdict whose ``counterexample`` is None or three distributions, ever nearer the corner.

    Examples:
        >>> import propriety as pr
        >>> bool(regular(pr.rules.log)), bool(regular(pr.rules.power(2)))
        (True, False)
    """
    entropy = as_rule(entropy) if isinstance(entropy, str) else entropy
    if not (isinstance(entropy, Rule) or callable(entropy)):
        raise InputError(f"entropy must be a Rule or a function of p, not {entropy!r:.60}.")
    scores = Scores(entropy if isinstance(entropy, Rule) else lambda x, p: entropy(p), outcomes)

    verdict = Verdict(claim="regular", searched=f"the approaches to {scores.outcomes} corners")
    if (path := falling_corner(scores.entropy, scores.outcomes)) is None:
        return verdict
    steps = (f"{h:.6g} at {vector(p)}" for h, p in zip(scores.entropy(path), path, strict=True))
    return replace(verdict, counterexample=tuple(path), evidence=f"it is {', then '.join(steps)}")
