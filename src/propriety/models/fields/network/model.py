"""The network models."""

from __future__ import annotations

import math
from collections.abc import Collection, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, replace
from typing import Any, ClassVar, Literal, Self

import numpy as np

from propriety._base.errors import InputError, listing, require_choice
from propriety._base.limits import require_memory
from propriety._base.types import Bools, Floats
from propriety.data.graphs import read_graph
from propriety.data.levels import Levels
from propriety.data.rows import Rows, Weighting
from propriety.fitting.estimate import checked_rule
from propriety.fitting.problem import Model, Problem, Rules
from propriety.fitting.resample import MOST_RESAMPLES
from propriety.models.fields.network.cliques import OBJECTIVES, groups_of, pair_blocks, whole_blocks
from propriety.models.fields.network.covariates import Covariates, column_names, covariate_values
from propriety.models.fields.network.data import Coded, Data, encode, read
from propriety.models.fields.network.layout import NetworkLayout, States
from propriety.models.fields.network.problem import NetworkProblem
from propriety.models.fields.network.result import NetworkFit
from propriety.models.fields.network.scales import Scales, ordinal_scales
from propriety.models.fields.network.states import are_words, variable_named, variables_matching
from propriety.models.fields.network.variables import MOST_STATES
from propriety.models.fields.network.whole_space import require_summable
from propriety.rules.base import Rule
from propriety.rules.categorical import log, rps

_CHOICES = {
    "coding": ("01", "pm1"),
    "select": (None, "ebic"),
    "combine": ("and", "or"),
    "missing": ("drop", "impute"),
    "cliques": tuple(OBJECTIVES),
    "bias_reduction": (None, True, False),
    "inference": (None, "split", "debiased"),
}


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
            every column that is on it. By default an ordered categorical keeps its order, and other
            labels are sorted, except that a negation or an unticked box comes first.
        graph: The pairs that may be coupled: a NetworkX graph, pairs of names, a table whose first
            two columns hold them, a fit's ``edges()`` or an adjacency matrix. By default, all.
        coding: ``"01"``, or ``"pm1"`` for spins of -1 and 1.
        select: ``"ebic"`` learns the graph, from a lasso path for each variable (eLasso).
        gamma: EBIC's γ. 0 gives BIC, and larger values give fewer edges.
        combine: Keep an edge if both of its variables choose it (``"and"``), or either (``"or"``).
        missing: ``"drop"`` incomplete rows, or ``"impute"`` their gaps from the fitted model.
        bootstrap: Resamples for intervals and inclusion rates. By default there are none, except
            200 for an imputed fit on a given graph, which has no other errors.
        seed: For imputation and the bootstrap.
        cliques: What is scored given the rest of its row: each variable (``"sites"``), the two
            variables of each edge (``"pairs"``), or the whole row (``"all"``).
        bias_reduction: Whether to use Firth's correction, under the log rule on a given graph. By
            default it is used if a pair's table has a cell under 5, or no plain estimate exists.
        covariates: Columns to condition on, such as age. Each has a slope for every variable.
        inference: With ``select``, how to get valid intervals: ``"split"`` chooses edges on half
            of the rows and estimates them on the rest; ``"debiased"`` fits every pair unpenalised.

    Examples:
        >>> import propriety as pr
        >>> rows = {"a": [0, 0, 1, 1], "b": [0, 1, 0, 1], "n": [40, 20, 10, 30]}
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
    cliques: str = "sites"
    bias_reduction: bool | None = None
    covariates: Sequence[str] = ()
    inference: Literal["split", "debiased"] | None = None

    most_states: ClassVar[int] = 2

    def __post_init__(self) -> None:
        for setting, choices in _CHOICES.items():
            require_choice(setting, getattr(self, setting), choices)
        for setting in ("columns", "exclude", "covariates", "nominal"):
            if isinstance(getattr(self, setting, ()), str):
                raise InputError(f"The names in {setting} go in lists, such as ['a', 'b'].")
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
        if self.cliques != "sites" and (self.select or self.missing == "impute"):
            raise InputError(
                f"The cliques {self.cliques!r} need complete rows and a given graph: selection and "
                "imputation work on one variable at a time."
            )
        if self.inference and not self.select:
            raise InputError("inference applies only with --select ebic (select='ebic').")
        if self.covariates and (self.cliques == "all" or self.coding == "pm1"):
            raise InputError("Covariates need the coding '01', and the cliques 'sites' or 'pairs'.")
        if self.select and self.bias_reduction:
            raise InputError("Bias reduction needs a given graph: the lasso has its own penalty.")

    def on_cliques(self, cliques: str) -> Self:
        return replace(self, cliques=cliques)

    def problem(self, data: Any, rule: Rules, weighting: Weighting) -> Problem[NetworkFit]:
        return NetworkProblem(self, self.read(data, weighting), rule)

    @property
    def blume_capel(self) -> bool:
        """Whether ordinal variables have two fields each."""
        return False

    def scaled(self, levels: Mapping[str, Levels]) -> Scales:
        """The variables' states, with scores for those that are ordinal: here, none."""
        return Scales(levels)

    def read(self, data: Any, weighting: Weighting, by: str | None = None) -> Data:
        """The usable rows, with their groups if ``by`` names a column."""
        return read(
            data,
            weighting,
            columns=self.columns,
            exclude=self.exclude,
            orders=self.states,
            most=self.most_states,
            keep_incomplete=self.missing == "impute",
            covariates=self.covariates,
            by=by,
            scaled=self.scaled,
        )

    def unpenalised(self, graph: Bools) -> Self:
        """The same model on a given graph, with nothing left to select."""
        plain: dict[str, Any] = {"select": None, "gamma": Ising.gamma, "combine": Ising.combine}
        return replace(self, graph=graph, inference=None, bootstrap=None, **plain)

    def layout_of(
        self, states: States, scores: Mapping[int, tuple[int, ...]], covariates: Covariates
    ) -> NetworkLayout:
        """The parameters of the graph that the user allows among these variables."""
        sizes = np.array([len(labels) for labels in states.values()])
        # Two-way tables, the solver's vectors and the names take about this for each two states.
        per_pair = 100.0 if self.graph is None else 60.0
        require_memory(per_pair * sizes.sum() ** 2, f"A network of {len(sizes):,} variables")
        adjacent = ~np.eye(len(sizes), dtype=bool)
        if self.graph is not None:
            given = read_graph(self.graph, states, exact=False, what="variable")
            adjacent = given.adjacency().toarray()
        return NetworkLayout(
            sizes, adjacent, None, scores, self.blume_capel, column_names(covariates)
        )

    def for_check(
        self, data: Any, weighting: Weighting, fit: NetworkFit
    ) -> tuple[Problem[NetworkFit], Floats]:
        """Single variables' conditionals. A learned graph is refitted without its penalty."""
        plain = self.unpenalised(fit.weights != 0 if self.select else fit.adjacent)
        plain = replace(plain, columns=list(fit.states), exclude=(), states=fit.states)
        plain = replace(plain, cliques="sites", coding="01", bias_reduction=None)
        found = replace(plain.read(data, weighting), scores=fit.layout.scores)
        problem = NetworkProblem(plain, found, log)
        theta = problem.solve().estimate if self.select else problem.parameters(fit)
        if problem.imputed and len(theta) == len(problem.start):
            problem.fill_gaps(theta)
        return problem, theta

    def rules(self, rule: Rules, states: States, unordered: Collection[str] = ()) -> list[Rule]:
        """The rule of each variable. Nobody has said in what order ``unordered``'s states stand."""
        given = {"*": rule} if isinstance(rule, Rule) else dict(rule)
        rest = given.pop("*", log)
        if self.cliques != "sites":
            if given or rest.labels:
                raise InputError(
                    f"The cliques {self.cliques!r} score several variables at once, so they take "
                    "one rule, which does not name its outcomes."
                )
            return [rest] * len(states)
        own, rules = {variable_named(name, states): one for name, one in given.items()}, []
        for name, labels in states.items():
            one = own.get(name, rest)
            if one.outcomes not in (None, 2, len(labels)):
                raise InputError(
                    f"{one.name} is for {one.outcomes} outcomes, and {name!r} has {len(labels)}."
                )
            if one == rps and len(labels) > 2 and name in unordered:
                raise InputError(
                    f"rps needs the order of the states of {name!r}: {listing(labels)}. Give it "
                    "with --labels A,B,C, or COL=A,B,C for one column (states= in Python)."
                )
            rules.append(one.matched(None if tuple(labels) == (0, 1) else labels, column=name))
        return rules

    def require_cliques(self, layout: NetworkLayout, rule: Rule, rows: int) -> None:
        """Refuse larger cliques that the rule cannot score, or that are too large to sum over."""
        if self.cliques == "all":
            require_summable(layout.sizes, rule, rows)
        for group in groups_of(self.cliques, layout) if self.cliques != "sites" else []:
            if rule.outcomes not in (None, 2, points := int(layout.sizes[group].prod())):
                raise InputError(
                    f"{rule.name} is for {rule.outcomes} outcomes, and a clique has {points:,}."
                )

    def scores(self, data: Any, rule: Rules, fit: NetworkFit) -> Floats:
        # A fit's model lists every order that was given or declared.
        words = {name for name, labels in fit.states.items() if are_words(labels)}
        unordered = set() if rule is fit.rule else words - set(self.states or ())
        rules, layout = self.rules(checked_rule(self, rule), fit.states, unordered), fit.layout
        codes, given = encode(data, fit.states), covariate_values(data, fit.covariates)
        whole, scores = codes.min(axis=1) >= 0, np.full(len(codes), np.nan)
        whole &= given is None or ~np.isnan(given).any(axis=1)
        piece, theta = (
            Coded(codes, Rows.plain(len(codes)), None, given).take(whole),
            fit.plain_estimate,
        )
        if self.cliques == "sites":
            field = layout.distribution(theta, piece.covariates)
            scores[whole] = field.scores(piece.codes, rules).sum(axis=1)
            return scores
        self.require_cliques(layout, rules[0], len(piece.codes))
        blocks = (pair_blocks if self.cliques == "pairs" else whole_blocks)(piece, layout, rules)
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


@dataclass(frozen=True)
class OrdinalNetwork(Ising):
    """A network of ordered answers, such as Likert items, with one signed weight an edge.

    With states scored 0, 1, 2, ..., P(x_a = c | the rest) ∝ exp(h_ac + c·Σ J_ab·x_b). A column of
    two states is as in ``Ising``, and one of unordered words as in ``CategoricalNetwork``. It has
    their settings, and these:

    Attributes:
        nominal: Columns whose states have no order, although they are numbers or labelled codes.
        fields: ``"free"`` gives each state a field, and a state that nobody chose probability 0.
            ``"blume-capel"`` has h_c = α·c + β·(c - middle)², so empty and rare states borrow from
            the others.

    Examples:
        >>> import propriety as pr
        >>> rows = {"a": [1, 1, 2, 2, 3, 3], "b": [0, 1] * 3, "n": [40, 10, 20, 20, 10, 40]}
        >>> fit = pr.fit(pr.models.OrdinalNetwork(), rows, frequency="n")
        >>> fit.names, round(float(fit.weights[0, 1]), 4)  # A step of a quadruples the odds.
        (['a[2]', 'a[3]', 'b', 'a:b'], 1.3863)
    """

    _: KW_ONLY
    nominal: Sequence[str] = ()
    fields: Literal["free", "blume-capel"] = "free"

    most_states: ClassVar[int] = MOST_STATES

    def __post_init__(self) -> None:
        super().__post_init__()
        require_choice("fields", self.fields, ("free", "blume-capel"))
        if self.coding != "01":
            raise InputError("Ordinal states are scored 0, 1, 2, ...: there is no coding 'pm1'.")
        object.__setattr__(self, "nominal", tuple(map(str, self.nominal)))

    @property
    def blume_capel(self) -> bool:
        return self.fields == "blume-capel"

    def scaled(self, levels: Mapping[str, Levels]) -> Scales:
        return ordinal_scales(levels, variables_matching(self.nominal, levels), self.blume_capel)
