"""The network models."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, replace
from typing import Any, ClassVar, Literal

import numpy as np

from propriety._base.errors import InputError, listing, plural, require_choice
from propriety._base.threads import require_memory
from propriety._base.types import Floats
from propriety.data.rows import Rows, Weighting
from propriety.fitting.cliques import Block
from propriety.fitting.estimate import checked_rule
from propriety.fitting.objective import Model, Problem, Rules
from propriety.fitting.resample import MOST_RESAMPLES, Bootstrap, resample
from propriety.fitting.solvers.newton import Solution
from propriety.models.fields.network.block import blocks_of
from propriety.models.fields.network.data import MOST_STATES, Coded, encode, gathered, read
from propriety.models.fields.network.estimator import Estimator
from propriety.models.fields.network.graph import adjacency
from propriety.models.fields.network.joint import SMALLER, Joint
from propriety.models.fields.network.lasso import Selection
from propriety.models.fields.network.layout import NetworkLayout, States
from propriety.models.fields.network.result import NetworkFit
from propriety.models.fields.network.states import ordered, variable_named
from propriety.models.fields.network.tallies import Tallies, require_variation, tally
from propriety.rules.base import Rule
from propriety.rules.categorical import log, rps

_CHOICES = {
    "coding": ("01", "pm1"),
    "select": (None, "ebic"),
    "combine": ("and", "or"),
    "missing": ("drop", "impute"),
}
_RESAMPLES = 200
_FEWEST_ROWS = 5  # For each coefficient of a conditional; with fewer, noise gets tiny p-values.
_BLANKS = (
    " Rows with a blank were dropped: if a blank is an answer, such as an unticked box or a "
    "skipped question, fill it in."
)


@dataclass(frozen=True)
class Ising(Model[NetworkFit]):
    """A network of binary columns: P(x) ∝ exp(Σ h_a·x_a + Σ J_ab·x_a·x_b).

    The fit minimises the sum of the rule over every variable's distribution given the rest of its
    row. ``rule`` may be a mapping from columns to rules, in which ``"*"`` stands for the others.

    Attributes:
        columns: The variables. By default, every column but ids and empty ones. In a name, ``*``
            stands for any text.
        exclude: Columns to leave out, named in the same way.
        states: The order of some columns' labels; the first is coded 0. ``"*"`` gives a scale for
            every column that is on it. By default labels are sorted, but a negation comes first.
        graph: The pairs that may be coupled: a NetworkX graph, pairs of names, a table whose first
            two columns hold them, a fit's ``edges()`` or an adjacency matrix. By default, all.
        coding: ``"01"``, or ``"pm1"`` for spins of -1 and 1.
        select: ``"ebic"`` learns the graph, from a lasso path for each variable (eLasso).
        gamma: EBIC's γ. 0 gives BIC, and larger values give fewer edges.
        combine: Keep an edge if both of its variables choose it (``"and"``), or either (``"or"``).
        missing: ``"drop"`` incomplete rows, or ``"impute"`` their gaps from the fitted model.
        bootstrap: Resamples for intervals and inclusion rates. By default there are none, except
            200 for an imputed fit on a given graph, which has no sandwich.
        seed: For imputation and the bootstrap.

    Examples:
        >>> import propriety as pr
        >>> rows = {"a": [0, 0, 1, 1], "b": [0, 1, 0, 1], "n": [4, 2, 1, 3]}
        >>> fit = pr.fit(pr.models.Ising(), rows, frequency="n")
        >>> fit.names, round(float(fit.couplings[0, 1]), 4)  # The log odds ratio, ln 6.
        (['a', 'b', 'a:b'], 1.7918)
    """

    columns: Sequence[str] | None = None
    _: KW_ONLY
    exclude: Sequence[str] = ()
    states: Mapping[str, Sequence[Any]] | None = None
    graph: Any = None
    coding: Literal["01", "pm1"] = "01"
    select: Literal["ebic"] | None = None
    gamma: float = 0.25
    combine: Literal["and", "or"] = "and"
    missing: Literal["drop", "impute"] = "drop"
    bootstrap: int | None = None
    seed: int | None = 0

    most_states: ClassVar[int] = 2

    def __post_init__(self) -> None:
        for setting, choices in _CHOICES.items():
            require_choice(setting, getattr(self, setting), choices)
        if isinstance(self.columns, str) or isinstance(self.exclude, str):
            raise InputError("columns and exclude take lists of names, such as ['a', 'b'].")
        if not isinstance(self.states, Mapping | None):
            raise InputError("states maps columns to labels, such as {'*': ['never', 'often']}.")
        if not 0 <= self.gamma < math.inf:
            raise InputError(f"gamma must be a finite number, 0 or more, not {self.gamma}.")
        if not self.select and (self.gamma, self.combine) != (Ising.gamma, Ising.combine):
            raise InputError("gamma and combine apply only with --select ebic (select='ebic').")
        if self.bootstrap and not 2 <= self.bootstrap <= MOST_RESAMPLES:
            raise InputError(
                f"bootstrap takes 2 to {MOST_RESAMPLES:,} resamples, or 0, not {self.bootstrap}."
            )

    def problem(self, data: Any, rule: Rules, weighting: Weighting) -> Problem[NetworkFit]:
        return _NetworkProblem(self, data, rule, weighting)

    def rules(self, rule: Rules, states: States) -> list[Rule]:
        """The rule of each variable."""
        given = {"*": rule} if isinstance(rule, Rule) else dict(rule)
        rest = given.pop("*", log)
        own = {variable_named(name, states): one for name, one in given.items()}
        declared, rules = ordered(states, self.states), []
        for name, labels in states.items():
            one = own.get(name, rest)
            if one.outcomes not in (None, 2, len(labels)):
                raise InputError(
                    f"{one.name} is for {one.outcomes} outcomes, and {name!r} has {len(labels)}."
                )
            words = len(labels) > 2 and isinstance(labels[0], str)
            if one == rps and words and name not in declared and list(labels) == sorted(labels):
                raise InputError(
                    f"rps needs the order of the states of {name!r}: {listing(labels)}. Give it "
                    "with --states A,B,C, or COL=A,B,C for one column (states= in Python)."
                )
            rules.append(one.matched(None if tuple(labels) == (0, 1) else labels, column=name))
        return rules

    def scores(self, data: Any, rule: Rules, fit: NetworkFit) -> Floats:
        rules = self.rules(checked_rule(self, rule), fit.states)
        codes = encode(data, fit.states)
        whole, scores = codes.min(axis=1) >= 0, np.full(len(codes), np.nan)
        blocks = blocks_of(Coded(codes[whole], Rows.plain(int(whole.sum()))), fit.layout, rules)
        theta = fit.layout.parameters(fit.table)
        scores[whole] = np.concatenate([[], *(block.row_scores(theta) for block in blocks)])
        return scores


@dataclass(frozen=True)
class CategoricalNetwork(Ising):
    """A pairwise network of columns with up to 32 states each. Its settings are those of ``Ising``.

    Each state but a variable's first has a field, ``a[label]``, and each pair of such states a
    coupling. ``coding="pm1"`` gives effects that sum to zero over each variable's states, and
    ``select="ebic"`` uses the group lasso, which takes or leaves all the couplings of an edge.

    Examples:
        >>> import propriety as pr
        >>> rows = {"a": list("xxyyzz"), "b": [0, 1] * 3, "n": [4, 2, 1, 3, 2, 2]}
        >>> pr.fit(pr.models.CategoricalNetwork(), rows, frequency="n").names
        ['a[y]', 'a[z]', 'b', 'a[y]:b', 'a[z]:b']
    """

    most_states: ClassVar[int] = MOST_STATES


def _cluster_sums(blocks: Sequence[Block]) -> int:
    """The gradients that clustered standard errors hold at once."""
    return sum(len(np.unique(b.rows.cluster)) for b in blocks if b.rows.cluster is not None)


class _NetworkProblem(Problem[NetworkFit]):
    """Works in the 0/1 coding, and recodes what it hands over."""

    def __init__(self, model: Ising, data: Any, rule: Rules, weighting: Weighting) -> None:
        found = read(
            data,
            weighting,
            columns=model.columns,
            exclude=model.exclude,
            orders=model.states,
            most=model.most_states,
            keep_incomplete=model.missing == "impute",
        )
        self.model, self.pieces, states = model, found.pieces, found.states
        blanks = _BLANKS if found.incomplete else ""
        require_variation([name for name, labels in states.items() if len(labels) < 2], blanks)
        sizes, rules = np.array([len(x) for x in states.values()]), model.rules(rule, states)
        # Two-way tables, the solver's vectors and the names take about this for each two states.
        per_pair = 100.0 if model.graph is None else 60.0
        require_memory(per_pair * sizes.sum() ** 2, f"A network of {len(sizes):,} variables")
        layout = NetworkLayout(sizes, adjacency(model.graph, states))
        self.tallies = tallies = Tallies(self.pieces.sum(tally, layout), layout, states)
        apart = layout.adjacent & (tallies.together == 0)
        self.layout = layout = NetworkLayout(sizes, layout.adjacent & ~apart)
        gamma = model.gamma if model.select else None
        self.estimator = Estimator(states, layout, rules, gamma, model.combine)
        tallies.require_every_state(blanks)
        self.estimator.check(tallies)
        self.joint = Joint(self.pieces, layout, rules, tallies)
        super().__init__(layout.names(states), self.joint.start, self.joint.blocks, found.dropped)
        self.imputed = round(self.n * len(sizes) - np.trace(tallies.together))
        self.notes += found.notes
        names = list(states)
        if pairs := [f"{names[a]!r} with {names[b]!r}" for a, b in np.argwhere(np.triu(apart))]:
            self.notes.append(f"Never observed together, so given no edge: {listing(pairs)}.")
        self.rng = np.random.default_rng(model.seed)
        self.selection: Selection | None = None
        self.resampled: Bootstrap | None = None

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
        if not self.model.select:
            sums = self.blocks.sum(_cluster_sums) if self.clustered else 0
            require_memory(8.0 * size * (6 * size + 3 * sums), job, f"{advice} {SMALLER}")

    def _recoded(self, theta: Floats) -> Floats:
        return self.layout.recode(theta) if self.model.coding == "pm1" else theta

    def solve(self) -> Solution:
        if self.imputed:
            self.found = self.estimator.impute(gathered(self.pieces), self.tallies, self.rng)
            self.notes.append(
                f"Imputed {plural(self.imputed, 'cell')}, taken to be missing at random; the "
                f"estimates settled after {self.found.iterations} refits."
            )
        elif self.model.select:
            self.found, self.selection = self.estimator.learn(self.pieces, self.tallies)
            if short := np.array(list(self.tallies.states))[self.selection.unfinished].tolist():
                self.notes.append(
                    f"The paths of {listing(map(repr, short))} did not converge at their smallest "
                    "penalties, and were cut there."
                )
        else:
            self.found = self.joint.solve()
        self.notes += self._unbounded_edges() if self.model.select else self._too_few_rows()
        return replace(self.found, estimate=self._recoded(self.found.estimate))

    def _unbounded_edges(self) -> list[str]:
        layout, names = self.layout, list(self.tallies.states)
        kept, binary = layout.edge_weights(layout.table(self.found.estimate)[1:]), layout.sizes == 2
        pairs = self.tallies.with_empty_cells((kept != 0) & np.outer(binary, binary))
        edges = listing(f"{names[a]}:{names[b]}" for a, b in pairs)
        note = f"Only the penalty keeps these finite, as their 2 x 2 tables hold a 0: {edges}."
        return [note] if edges else []

    def _too_few_rows(self) -> list[str]:
        free = self.layout.sizes - 1
        most = int((free * (1 + self.layout.adjacent @ free)).max())
        note = (
            f"{plural(self.n, 'row')} are too few for a variable with {most:,} coefficients: "
            f"weights and their significance are exaggerated. {SMALLER}"
        )
        return [note] if self.n < _FEWEST_ROWS * most else []

    def sandwich(self, solution: Solution) -> tuple[Floats, float] | None:
        if self._resamples:
            rows, near = gathered(self.pieces), self.found.estimate
            self.resampled = resample(
                lambda rng: self._recoded(self.estimator.resampled(rows, near, rng)),
                self.names,
                solution.estimate,
                self._resamples,
                int(self.rng.integers(2**63)),
            )
            self.notes += self.resampled.notes
            return None
        if self.model.select or self.imputed:
            return None
        covariance, trace = self.joint.sandwich(self.found)
        self.notes += self.joint.notes
        if self.model.coding == "pm1":
            matrix = self.layout.recoding()
            covariance = matrix @ (matrix @ covariance).T
        return covariance, trace

    def result(self, **fields: Any) -> NetworkFit:
        model, states = self.model, {name: tuple(x) for name, x in self.tallies.states.items()}
        names, adjacent = list(states), self.layout.adjacent
        # The fit keeps its settings as plain values, which can be saved.
        pairs = ((names[a], names[b]) for a, b in np.argwhere(np.triu(adjacent)))
        fields["model"] = replace(
            model,
            columns=None if model.columns is None else tuple(names),
            exclude=tuple(map(str, model.exclude)),
            states=model.states and ordered(states, model.states),
            graph=None if model.graph is None else tuple(pairs),
        )
        if isinstance(fields["rule"], Mapping):
            fields["rule"] = dict(zip(names, self.estimator.rules, strict=True))
        if self.resampled is not None and not model.select:
            fields["covariance"] = np.cov(self.resampled.draws, rowvar=False)
        return NetworkFit(
            **fields,
            states=states,
            adjacent=adjacent,
            imputed=self.imputed,
            selection=self.selection,
            bootstrap=self.resampled,
        )
