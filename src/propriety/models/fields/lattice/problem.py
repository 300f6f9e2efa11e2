"""One lattice's objective, and the covariance of its minimum."""

from __future__ import annotations

import copy
import zlib
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np

from propriety._base.errors import EstimateError, InputError
from propriety._base.partitions import InMemory
from propriety._base.types import Floats
from propriety.data.codes import code_notes, extremes, spelling_notes
from propriety.data.fingerprint import Fingerprint
from propriety.data.screening import Account, Screen
from propriety.fitting.covariance import Covariance, Variance, covariance
from propriety.fitting.matrices import inverse
from propriety.fitting.minimise import minimise
from propriety.fitting.neighbours import AMPLE
from propriety.fitting.objective import Objective
from propriety.fitting.problem import Problem
from propriety.fitting.solvers.newton import Solution
from propriety.models.fields.lattice import text
from propriety.models.fields.lattice.conditionals import Conditionals
from propriety.models.fields.lattice.encoding import ABSENT, UNKNOWN
from propriety.models.fields.lattice.gain import gain
from propriety.models.fields.lattice.result import LatticeFit, calibration
from propriety.models.fields.lattice.score import LatticeScore
from propriety.models.fields.lattice.terms import Scene
from propriety.models.fields.lattice.variance import Middle, middle
from propriety.rules.base import Rule
from propriety.rules.categorical import Log, log

if TYPE_CHECKING:
    from propriety.models.fields.lattice.model import Lattice

_SAMPLED = 17  # One site in so many. Few images are a multiple of this wide.


def parameter_names(scene: Scene) -> list[str]:
    """The fields and covariates for each state but the first, and then the couplings."""
    labels = scene.field.labels
    states = [""] if len(labels) == 2 else [f"[{label}]" for label in labels[1:]]
    fields = ["field"] * scene.intercept + list(scene.field.covariates)
    names = [name + state for name in fields for state in states]
    names += list(scene.geometry.groups) if scene.geometry else ["coupling"]
    if len(set(names)) < len(names):
        raise InputError("A covariate has the name of one of the model's own parameters.")
    return names


def _account(scene: Scene, interior: bool) -> Account:
    codes = scene.field.codes
    screen = Screen(codes.size)
    if not scene.scored.all():
        screen.drop(codes.ravel() == ABSENT, "outside the mask")
        screen.drop(codes.ravel() == UNKNOWN, "with a missing value")
        border = "on the border or " if interior else ""
        screen.drop(~scene.scored.ravel(), f"{border}next to a missing value")
    # An image is one observation. Which of two states is the event does not change it.
    flat = np.ascontiguousarray(codes).ravel()
    mark = Fingerprint(1.0, zlib.crc32(np.packbits(flat[1:] == flat[:-1]).data, 1) / 2**32)
    notes = [*scene.field.notes, *spelling_notes("The lattice", scene.field.labels)]
    for name, values in scene.field.covariates.items():
        notes += code_notes(name, [extremes(values[scene.scored])])
    return Account(0, scene.field.left_out, tuple(notes), mark) + screen.account()


class LatticeProblem(Problem[LatticeFit]):
    """The score summed over a lattice's cliques."""

    unit = "site"

    def __init__(self, model: Lattice, scene: Scene, rule: Rule) -> None:
        names, account = parameter_names(scene), _account(scene, model.boundary == "interior")
        account.require_rows(self.unit)
        self.model, self.score = model, LatticeScore.of(scene, model.cliques, rule)
        super().__init__(names, np.zeros(len(names)), InMemory([[self.score]]), account)
        self.n, self.convex = account.n, rule.convex and model.cliques == "sites"
        self.convex |= isinstance(rule, Log)

    def under_log(self) -> Objective:
        twin = copy.copy(self)
        score = self.score.under(log)
        twin.blocks, twin.convex, twin.near = InMemory([[score]]), True, self._rough(score)
        return twin

    def solve(self) -> Solution:
        return minimise(self, self._rough(self.score) if self.near is None else None)

    def _rough(self, score: LatticeScore) -> Floats | None:
        """The estimate from a sample of very many sites, which halves the steps over them all.

        If the sample's log score has a minimum then so has the whole's, so none is hidden.
        """
        sites = score.parts[0]
        if len(score.strips) < 8 or not isinstance(sites, Conditionals) or score.rule != log:
            return None
        sample = copy.copy(self)
        sample.blocks, sample.convex = InMemory([sites.strips(_SAMPLED)]), True
        try:
            return minimise(sample).estimate
        except EstimateError:
            return None

    def covariance(self, solution: Solution, variance: Variance) -> Covariance:
        model, score, theta = self.model, self.score, solution.estimate
        gradients = score.row_gradients(theta)
        found = middle(score, model.cliques, theta, gradients, model.seed)
        self.notes += text.variance_notes(found)
        if found.source in ("simulation", "model"):
            plain = covariance(self, solution, "sandwich", middle=found.matrix)
            return plain if variance == "sandwich" else replace(plain, method="model-based")
        trusted = found.source == "neighbours" and model.cliques == "sites"
        if trusted and (larger := gain(score, theta)):
            self.notes.append(text.gain_note(larger, self.names, isinstance(score.rule, Log)))
        if variance == "sandwich":
            return covariance(self, solution, variance, middle=found.matrix)
        return self._jackknife(solution, gradients, found)

    def _jackknife(self, solution: Solution, gradients: Floats, found: Middle) -> Covariance:
        """The shared jackknife allows for each clique's leverage, and this for its neighbours'."""
        assert solution.hessian is not None
        score, bread = self.score, inverse(solution.hessian)
        df = score.dependence.least_df(gradients, bread, score.rows.frequency)
        factor: Floats = np.ones(len(df))
        if df.min() >= AMPLE:
            self.leverage = "even"
        else:
            self.leverage = "exact"
            factor, df = score.dependence.leverage(score, solution.estimate, bread)
        if (tiles := found.tiles) is not None:
            factor = np.maximum(factor, tiles.stretch**2 * tiles.units / (tiles.units - 1))
            df = np.minimum(df, tiles.df)
        widened = covariance(self, solution, "jackknife", middle=found.matrix, df=df)
        return replace(widened, matrix=widened.matrix * np.sqrt(np.outer(factor, factor)))

    def result(self, **fields: Any) -> LatticeFit:
        scene, sites = self.score.scene, self.score
        if self.model.cliques != "sites":
            sites = LatticeScore.of(scene, "sites", log)
        return LatticeFit(
            **fields,
            labels=scene.field.labels,
            shape=scene.field.codes.shape,
            covariates=tuple(scene.field.covariates),
            calibration=calibration(sites, fields["estimate"]),
        )
