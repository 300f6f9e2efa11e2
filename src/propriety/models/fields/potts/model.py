"""The Potts model of an alignment."""

from __future__ import annotations

from dataclasses import dataclass
from numbers import Real
from typing import Any, ClassVar, Literal

import numpy as np

from propriety._base.errors import InputError, require_choice
from propriety._base.files import PathLike
from propriety._base.types import Floats
from propriety.data.rows import Rows, Weighting
from propriety.fitting.problem import Model, Rules
from propriety.models.fields.potts.problem import PottsProblem
from propriety.models.fields.potts.result import PottsFit


@dataclass(frozen=True)
class Potts(Model[PottsFit]):
    """P(x) ∝ exp(Σ h_i(x_i) + Σ J_ij(x_i, x_j)) over the sites of an alignment.

    The fit minimises Σ weight·score + ``l2_fields``·Σh² + ``l2_couplings``·ΣJ², where the score is
    summed over each site's distribution given the rest of its row. Under the log rule that is
    plmc's pseudo-likelihood.

    Attributes:
        l2_fields: The penalty on fields.
        l2_couplings: The penalty on couplings; by default 0.2·(sites - 1).
        gaps: Whether the gap is a ``state``, or is left out (``ignore``) as by ``plmc -g``.
        unknown: Whether to ``keep`` a row with a letter outside the alphabet, leaving out only
            that letter, or to ``drop`` it as plmc does.
        identity: A row's weight is 1 over the number of rows that match it in this share of sites.
            With None every row has weight 1, and so it has if the share is below 1 but rows are
            too short for it to allow a mismatch.
        tolerance: The objective's estimated relative distance from its minimum at which to stop.
            Above a million parameters the default is 5e-4, or 5e-5 if the rule is not convex.
            Otherwise it is 1e-6 in float32, or 1e-13 in float64, which small inputs and
            tolerances below 1e-7 use.
        max_iterations: The steps allowed, after which the fit is an error.
        estimator: ``joint`` minimises the objective above. ``blocks`` fits each site's conditional
            apart and averages the two estimates of each coupling, which is a different estimator
            that needs a sixth of the memory. ``auto`` is joint unless memory is short.
        checkpoint: A folder in which to keep the state after every step, so that the same fit
            resumes from it. By default a long fit keeps it now and then in the user's cache.

    Examples:
        >>> import propriety as pr
        >>> fit = pr.fit(pr.models.Potts(), ["ACGU", "AC-U", "GCGU"])
        >>> fit.alphabet, fit.n, fit.fields.shape, fit.couplings.shape
        ('-ACGU', 3, (4, 5), (6, 5, 5))
    """

    l2_fields: float = 0.01
    l2_couplings: float | None = None
    gaps: Literal["state", "ignore"] = "state"
    unknown: Literal["keep", "drop"] = "keep"
    identity: float | None = 0.8
    tolerance: float | None = None
    max_iterations: int = 2000
    estimator: Literal["auto", "joint", "blocks"] = "auto"
    checkpoint: PathLike | None = None

    cliques: ClassVar[str] = "sites"

    def __post_init__(self) -> None:
        ranges = {
            "l2_fields": (0, 1e12),
            "l2_couplings": (0, 1e12),
            "identity": (0, 1),
            "tolerance": (1e-15, 0.1),
            "max_iterations": (1, 1e9),
        }
        for name, (low, high) in ranges.items():
            value = getattr(self, name)
            if value is None and name not in ("l2_fields", "max_iterations"):
                continue
            if not (isinstance(value, Real) and low <= float(value) <= high):
                raise InputError(f"{name} must be a number from {low:g} to {high:g}, not {value}.")
        require_choice("gaps", self.gaps, ("state", "ignore"))
        require_choice("unknown", self.unknown, ("keep", "drop"))
        require_choice("estimator", self.estimator, ("auto", "joint", "blocks"))
        if self.checkpoint is not None:
            object.__setattr__(self, "checkpoint", str(self.checkpoint))

    def on_cliques(self, cliques: str) -> Potts:
        if cliques != self.cliques:
            raise InputError(
                f"A Potts model is scored on single sites, not on cliques {cliques!r:.60}. For a "
                "few columns, fit ising --categorical (CategoricalNetwork) takes larger ones."
            )
        return self

    def problem(self, data: Any, rule: Rules, weighting: Weighting) -> PottsProblem:
        return PottsProblem(self, data, self.one_rule(rule), weighting)

    def scores(self, data: Any, rule: Rules, fit: PottsFit) -> Floats:
        rows = fit._aligned(data)
        scores = fit.site_scores(rows, self.one_rule(rule)).sum(axis=1)
        return np.where(rows.unknown().any(axis=1), np.nan, scores)

    def rows(self, data: Any, weighting: Weighting) -> Rows:
        raise InputError("Potts fits have no bootstrap: related sequences are not independent.")
