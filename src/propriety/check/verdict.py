"""What a check returns."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from propriety._base.result import Grid, Record, Result, result
from propriety._base.types import Floats
from propriety.rules.inputs import require_whole

MOST_SAMPLES = 20_000  # Every two distributions are compared.


@result
class Verdict(Result):
    """The outcome of a search for a counterexample. It is true if none was found.

    Attributes:
        claim: The property that was checked.
        counterexample: None, or the values at which it fails; each check says what they are.
        evidence: The two figures that disagree there.
        searched: What was tried.
    """

    claim: str
    searched: str
    counterexample: tuple[Any, ...] | None = None
    evidence: str | None = None

    @property
    def passed(self) -> bool:
        """Whether no counterexample was found, which is no proof that there is none."""
        return self.counterexample is None

    def __bool__(self) -> bool:
        return self.passed

    def records(self) -> Sequence[Record]:
        keys = ("claim", "passed", "evidence", "searched")
        return [{key: getattr(self, key) for key in keys}]

    def to_dict(self) -> dict[str, Any]:
        found = self.counterexample and [np.asarray(part).tolist() for part in self.counterexample]
        return {**self.records()[0], "counterexample": found}

    def summary(self) -> Sequence[str | Grid]:
        if self.passed:
            return [f"No counterexample to '{self.claim}' among {self.searched}. This is no proof."]
        return [f"Not {self.claim}: {self.evidence}."]


def vector(values: Floats) -> str:
    """A vector to six figures; the counterexample itself keeps them all."""
    return f"({', '.join(f'{value:.6g}' for value in values)})"


def apart(left: float, right: float) -> tuple[str, str]:
    """Two numbers, with enough figures to tell them apart."""
    digits = next((d for d in range(6, 17) if f"{left:.{d - 2}g}" != f"{right:.{d - 2}g}"), 17)
    return f"{left:.{digits}g}", f"{right:.{digits}g}"


def generator(samples: int, seed: int | None) -> np.random.Generator:
    """The source of a search's points, once their number is known to be reasonable."""
    require_whole(samples, "samples", 20, MOST_SAMPLES)
    return np.random.default_rng(seed)
