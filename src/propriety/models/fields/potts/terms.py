"""A rule as the numbers that the kernel takes, so that one compiled loop serves every rule."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from propriety._base.types import Floats
from propriety.models.fields.potts.layout import STEPS
from propriety.rules.base import Rule, Sum
from propriety.rules.categorical import brier, log, rps, spherical

_NAMED = (log, brier, spherical, rps)
_REACH = 48  # Log-odds. Only a step that goes much too far leaves this range.


@dataclass(frozen=True, eq=False)
class Terms:
    """S = mix·(log, Σ (p - y)², spherical, rps) + Σ_{a ≠ x} f(log-weight a - log-weight x).

    The last sum is how any binary rule scores more states. Its f has no fixed formula, so it is
    held as cubic pieces that match the rule's score and slope at their ends.

    Attributes:
        mix: The weights of the four named rules.
        table: (whether a < x, piece, power) The coefficients of f; empty if there is no f.
    """

    mix: Floats
    table: Floats

    @staticmethod
    def of(rule: Rule, q: int) -> Terms | None:
        """None if a part is of neither kind, as a user's entropy of several outcomes is not."""
        mix, tables = np.zeros(len(_NAMED), np.float32), []
        for weight, part in _parts(rule, 1.0):
            if part in _NAMED:
                mix[_NAMED.index(part)] += weight * (brier.factor(q) if part == brier else 1)
            elif 2 in (q, part.outcomes) and (table := _tabulated(part)) is not None:
                tables.append(weight * table)
            else:
                return None
        return Terms(mix, np.asarray(sum(tables) if tables else np.empty((0, 0, 0)), np.float32))

    def covers(self, logits: Floats) -> bool:
        """Whether the table reaches every difference among these log-weights."""
        return not self.table.size or bool(max(logits.max(), -logits.min()) < _REACH / 2)


def _parts(rule: Rule, weight: float) -> Iterator[tuple[float, Rule]]:
    if isinstance(rule, Sum):
        for own, part in zip(rule.weights, rule.parts, strict=True):
            yield from _parts(part, weight * own)
    else:
        yield weight, rule


@np.errstate(all="ignore")
def _tabulated(rule: Rule) -> Floats | None:
    """Hermite's cubics; None if they overflow float32, or miss the score in a piece's middle."""
    gaps = np.linspace(-_REACH, _REACH, 4 * _REACH * STEPS + 1)
    sides = []
    for outcome in (0, 1):
        log_weights = np.outer(gaps, [outcome, 1 - outcome])
        score, gradient, _ = rule._from_log_weights(np.full(len(gaps), outcome), log_weights, 1)
        ends, middles, slopes = score[::2], score[1::2], gradient[::2, 1 - outcome] / STEPS
        rise, left, right = np.diff(ends), slopes[:-1], slopes[1:]
        cubic = np.stack([ends[:-1], left, 3 * rise - 2 * left - right, left + right - 2 * rise], 1)
        error = np.abs(cubic @ 0.5 ** np.arange(4) - middles)
        size = np.abs(middles) + abs(score[len(gaps) // 2])
        if not ((error <= 2e-7 * size) & (size < 1e30)).all():
            return None
        sides.append(cubic)
    return np.stack(sides)
