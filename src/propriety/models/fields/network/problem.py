"""From a network model and a table to a fit: the estimate, its errors and its notes."""

from __future__ import annotations

import math
from collections.abc import Mapping
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np

from propriety._base.errors import InputError, listing
from propriety._base.limits import require_memory
from propriety._base.partitions import InMemory
from propriety._base.types import Bools, Floats, Ints
from propriety.fitting.covariance import Covariance, Variance, covariance
from propriety.fitting.matrices import collinear_parameters
from propriety.fitting.problem import Problem, Rules
from propriety.fitting.resample import Bootstrap, fewest_resamples, resample
from propriety.fitting.solvers.newton import Solution, UnidentifiedError
from propriety.fitting.units import require_units
from propriety.models.fields.network import text
from propriety.models.fields.network.cliques import OBJECTIVES
from propriety.models.fields.network.data import INCOMPLETE, Coded, Data, gathered
from propriety.models.fields.network.edges import Inference
from propriety.models.fields.network.estimator import FEWEST_ROWS, Estimator, Imputation
from propriety.models.fields.network.inference import after_selection
from propriety.models.fields.network.lasso import Selection
from propriety.models.fields.network.predictability import predictability
from propriety.models.fields.network.result import NetworkFit
from propriety.models.fields.network.sites import SiteObjective
from propriety.models.fields.network.states import are_words
from propriety.models.fields.network.tallies import PairTallies, require_variation, tally
from propriety.rules.categorical import log, rps

if TYPE_CHECKING:
    from propriety.models.fields.network.model import Ising

_DOUBLE = 2000  # Up to so many parameters, the sandwich is always formed in double precision.
_RESAMPLES = 200


class NetworkProblem(Problem[NetworkFit]):
    """Works in the 0/1 coding, and recodes what it hands over."""

    def __init__(self, model: Ising, found: Data, rule: Rules) -> None:
        self.model, self.data, self.rule = model, found, rule
        self.rng = np.random.default_rng(model.seed)
        states, n = found.states, found.account.n
        blanks = text.BLANKS if INCOMPLETE in found.account.reasons else ""
        require_variation([name for name, labels in states.items() if len(labels) < 2], blanks)
        unordered = [name for name, levels in found.levels.items() if not levels.ordered]
        rules = model.rules(rule, states, unordered)
        allowed = model.layout_of(states, found.scores, found.covariates)
        model.require_cliques(allowed, rules[0], n)
        self.tallies = tallies = PairTallies(found.pieces.sum(tally, allowed), allowed, states)
        apart = allowed.adjacent & (tallies.together == 0)
        self.layout = layout = allowed.on_graph(allowed.adjacent & ~apart)

        reducible = not model.select and all(one == log for one in rules)
        if model.bias_reduction and not reducible:
            raise InputError("Bias reduction is derived for the log rule, and holds for no other.")
        self.estimator = Estimator(
            states,
            layout,
            rules,
            model.gamma if model.select else None,
            model.combine,
            model.cliques,
            model.bias_reduction if reducible else False,
        )
        # Every possible row, listed once with a weight, is a distribution: its cells are no counts.
        if found.weighted and n == math.prod(map(len, states.values())):
            self.estimator = replace(self.estimator, small_cell=1)
        tallies.require_every_state(blanks)
        self.estimator.check(tallies)
        if layout.covariates:
            self._require_independent_covariates()

        self.objective = plain = OBJECTIVES[model.cliques](found.pieces, layout, rules, tallies)
        super().__init__(plain.names, plain.start, plain.blocks, found.account)
        self.width = len(states)
        self.imputed = round(self.n * len(states) - np.trace(tallies.together))
        self.selection: Selection | None = None
        self.resampled: Bootstrap | None = None
        self.inference: Inference | None = None
        self.predictability: Floats | None = None
        each = zip(states.values(), rules, layout.ordinal, strict=True)
        ranked = (x for x, one, ordinal in each if one == rps and not ordinal)
        self.notes += [text.ranked_order(x) for x in dict.fromkeys(ranked) if are_words(x)]
        if apart.any():
            self.notes.append(text.never_together(self._named(np.argwhere(np.triu(apart)))))

    def _require_independent_covariates(self) -> None:
        names, products = self.layout.covariates, self.data.pieces.sum(_covariate_products)
        if collinear := [name for name in collinear_parameters(products, ["", *names]) if name]:
            raise UnidentifiedError(
                "No estimate exists: in the rows used, these covariates are constant or collinear: "
                f"{listing(map(repr, collinear))}. Leave one out.",
                collinear,
            )

    def _named(self, pairs: Ints) -> list[tuple[str, str]]:
        names = list(self.data.levels)
        return [(names[a], names[b]) for a, b in pairs]

    def recoded(self, theta: Floats) -> Floats:
        """Parameters in the model's coding."""
        return self.layout.recode(theta) if self.model.coding == "pm1" else theta

    def parameters(self, fit: NetworkFit) -> Floats:
        return fit.plain_estimate

    def solve(self) -> Solution:
        pieces, tallies, estimator = self.data.pieces, self.tallies, self.estimator
        if self.imputed:
            self.objective, self.found = estimator.impute(gathered(pieces), tallies, self.rng)
            self.notes.append(text.imputed(self.imputed, self.found.iterations))
        elif self.model.select:
            self.found, self.selection = estimator.learn(pieces, tallies)
            if short := np.array(list(tallies.states))[self.selection.unfinished].tolist():
                self.notes.append(text.unfinished_paths(short))
        else:
            self.objective, self.found = estimator.minimum(
                pieces, tallies, self.near, plain=self.objective
            )
        self._note_sparseness()
        return replace(self.found, estimate=self.recoded(self.found.estimate))

    def fill_gaps(self, theta: Floats) -> None:
        """Give the blocks one draw of their missing cells, which condition but are not scored."""
        chain = Imputation(gathered(self.data.pieces), self.layout, self.tallies, self.rng)
        filled = InMemory([chain.fill(theta, sweeps=50)])
        self.blocks = SiteObjective(filled, self.layout, self.estimator.rules, self.tallies).blocks

    def _note_sparseness(self) -> None:
        """Say where the data are too thin to bear the estimate on their own."""
        layout, cell = self.layout, self.estimator.small_cell
        penalised: Bools = layout.adjacent & self.objective.reduced
        if self.model.select:
            kept = layout.edge_weights(layout.couplings(self.found.estimate)) != 0
            penalised = kept & np.outer(layout.sizes == 2, layout.sizes == 2)
        elif not self.objective.reduced and self.n < FEWEST_ROWS * layout.widest:
            self.notes.append(text.too_few_rows(self.n, layout.widest))
        if self.objective.reduced and self.model.bias_reduction is None:
            small = self.tallies.sparse(cell, penalised)
            self.notes.append(text.why_reduced(self._named(small), cell))
        if penalised.any() and len(empty := self.tallies.with_empty_cells(penalised)):
            self.notes.append(text.held_by_penalty(self._named(empty)))

    @property
    def _resamples(self) -> int:
        if self.model.bootstrap is not None:
            return self.model.bootstrap
        return _RESAMPLES if self.imputed and not self.model.select else 0

    def before_sandwich(self) -> None:
        size = self.layout.size
        job = f"Standard errors for {size:,} parameters"
        advice = "Leave them out with --no-standard-errors (standard_errors=False)."
        require_memory(24.0 * size * self._resamples, job, advice)
        if not self.model.select or self.model.inference:
            sums = self.data.pieces.sum(_cluster_count) if self.clustered else 0
            require_memory(8.0 * size * (6 * size + 3 * sums), job, f"{advice} {text.SMALLER}")

    def covariance(self, solution: Solution, variance: Variance) -> Covariance | None:
        self.predictability = self._predictability()
        if self.model.inference:
            self.inference = after_selection(self, variance)
        if self._resamples:
            return self._by_resampling(solution)
        if self.model.select or self.imputed:
            return None
        if not self.objective.reduced or variance == "sandwich":
            return self._empirical(variance)
        weights = self.data.pieces.sum(_weight_moments)
        unequal = weights[0] * weights[2] / weights[1] ** 2  # Kish's design effect.
        if self.dependent or unequal > 1 + 1e-9:
            return self._model_based(unequal, self._empirical(variance))
        return self._model_based()

    def _predictability(self) -> Floats:
        sites, layout, theta = self.objective, self.layout, self.found.estimate
        if self.model.select:
            table = layout.table(theta)
            layout = layout.on_graph(layout.edge_weights(layout.couplings(theta)) != 0)
            theta = layout.parameters(table)
        if self.model.select or not isinstance(sites, SiteObjective):
            sites = SiteObjective(sites.pieces, layout, sites.rules, self.tallies)
        return predictability(sites, theta, self.data.weighted)

    def _in_coding(self, found: Covariance) -> Covariance:
        return found.recoded(self.layout.recoding()) if self.model.coding == "pm1" else found

    def _empirical(self, variance: Variance) -> Covariance:
        single = isinstance(self.objective, SiteObjective) and self.layout.size > _DOUBLE
        found = covariance(self.objective, self.found, variance, single=single)
        self.notes += self.objective.notes
        return self._in_coding(found)

    def _model_based(self, factor: float = 1.0, empirical: Covariance | None = None) -> Covariance:
        """The covariance that goes with bias reduction, widened to any that is ``empirical``.

        An empty cell has no residual, so estimates from residuals miss the variance that it brings.
        The model alone, however, knows nothing of clusters, weights or imputation.
        """
        theta = self.found.estimate
        matrix = factor * self.objective.model_covariance(theta)
        optimism = float(np.vdot(matrix, self.objective.totals(theta, 2).hessian))
        found = self._in_coding(Covariance(matrix, optimism, None, "model"))
        if empirical is None:
            return found
        self.notes.append(text.widened(empirical.method))
        stretch = np.sqrt(np.maximum(np.diag(empirical.matrix) / np.diag(found.matrix), 1))
        optimism = max(optimism, empirical.optimism or 0)
        matrix = found.matrix * np.outer(stretch, stretch)
        return Covariance(matrix, optimism, empirical.df, "model", empirical.rank)

    def _by_resampling(self, solution: Solution) -> Covariance | None:
        piece, near = gathered(self.data.pieces), self.found.estimate
        require_units(piece.rows)
        estimator = self.estimator.warmed(self.objective, near)
        self.resampled = drawn = resample(
            lambda rng: self.recoded(estimator.resampled(piece, near, rng)),
            self.names,
            solution.estimate,
            self._resamples,
            int(self.rng.integers(2**63)),
        )
        self.notes += drawn.notes
        if self.model.select:
            return None
        df = np.full(self.layout.size, len(drawn.draws) - 1.0)
        found = Covariance(np.cov(drawn.draws, rowvar=False), None, df, "bootstrap")
        enough = len(drawn.draws) >= fewest_resamples(0.95)
        return self._model_based(1.0, found) if self.objective.reduced and enough else found

    def result(self, **fields: Any) -> NetworkFit:
        model, levels, adjacent = self.model, self.data.levels, self.layout.adjacent
        scores = {name: self.data.scores.get(v) for v, name in enumerate(levels)}
        stated = {name: x for name, x in levels.items() if x.order in ("given", "declared")}
        told = {name: x.scale if scores[name] else x.labels for name, x in stated.items()}
        # The fit keeps its settings as plain values, which can be saved.
        pairs = () if model.graph is None else self._named(np.argwhere(np.triu(adjacent)))
        fields["model"] = replace(
            model,
            columns=None if model.columns is None else tuple(levels),
            exclude=tuple(map(str, model.exclude)),
            states=told or None,
            covariates=tuple(self.data.covariates),
            graph=None if model.graph is None else tuple(pairs),
        )
        if isinstance(fields["rule"], Mapping):
            fields["rule"] = dict(zip(levels, self.estimator.rules, strict=True))
            if model.cliques != "sites":
                fields["rule"] = self.estimator.rules[0]
        return NetworkFit(
            **fields,
            states=self.data.states,
            adjacent=adjacent,
            imputed=self.imputed,
            selection=self.selection,
            bootstrap=self.resampled,
            bias_reduced=self.objective.reduced,
            ordinal={name: own for name, own in scores.items() if own},
            covariates=self.data.covariates,
            shares=self.tallies.shares,
            predictability=self.predictability,
            inference=self.inference,
        )


def _covariate_products(piece: Coded) -> Floats:
    design = np.column_stack([np.ones(len(piece.rows)), np.asarray(piece.covariates)])
    return np.asarray((design.T * piece.rows.frequency) @ design)


def _cluster_count(piece: Coded) -> int:
    return 0 if piece.rows.cluster_names is None else len(piece.rows.cluster_names)


def _weight_moments(piece: Coded) -> Floats:
    """Σf, Σfw and Σfw², for frequencies f and weights w."""
    rows = piece.rows
    return np.array([rows.frequency.sum(), rows.mass.sum(), rows.mass @ rows.weight])
