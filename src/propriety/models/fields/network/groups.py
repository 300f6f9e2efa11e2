"""Whether a network differs between groups, by permutation."""

from __future__ import annotations

import itertools
import math
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike

from propriety._base.errors import EstimateError, InputError, plural
from propriety._base.limits import require_memory
from propriety._base.result import Grid, Picture, Record, Result, result
from propriety._base.threads import serial_blas
from propriety._base.types import Bools, Floats, Ints
from propriety.data.rows import Weighting
from propriety.fitting.problem import GivenRules
from propriety.fitting.resample import Draws, draws
from propriety.models.fields.network import text
from propriety.models.fields.network.edges import standardised_squares
from propriety.models.fields.network.estimator import FEWEST_ROWS, ROUGH
from propriety.models.fields.network.model import Ising
from propriety.models.fields.network.objective import EXACT
from propriety.models.fields.network.refits import Refits

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_FEWEST = 10  # Rows in a group.


@result
class NetworkComparison(Result):
    """Permutation tests of the hypothesis that all groups have the same network.

    With two groups a difference is the first's value less the second's. With more, it is the
    largest between any two, and has no sign. For an edge with several couplings it is the size of
    the difference in those, which has no sign either. Where variables differ in scale, the largest
    difference is the largest once standardised, since the noisiest edge would otherwise win.

    Attributes:
        by: The column that holds the groups.
        groups: For each, its ``group``, ``n`` and ``strength``: the sum of its absolute weights.
        variables: The nodes.
        weights: (groups, variables, variables): each group's network.
        signed: (variables, variables): the pairs whose weights have a sign.
        rows: Each pair, largest difference first: ``from``, ``to``, its weight in each group,
            ``difference``, ``p_value``, and ``p_adjusted``, which allows for testing every pair.
            Where scales differ, also the size of the ``standardised`` difference.
        p_largest: The p-value of the largest difference in any edge.
        strength_difference: The difference in the groups' strengths.
        p_strength: Its p-value.
        permutations: How many gave an estimate.
        within: The clusters whose rows were permuted among themselves, as pairs are.
        whole: The clusters that lie in one group, and were permuted whole.
        n: The observations used.
        dropped: The rows left out.
        remarks: The notes that are not those of the fit to all the rows.
        standardised: Where scales differ, ``weights`` on one scale, which is how they are drawn.
        pooled: (variables, variables): the network of all the groups, which places the nodes.
        least_p: The least p-value that the distinct ways of dealing out the clusters allow.
    """

    by: str
    groups: Sequence[Record]
    variables: Sequence[str]
    weights: Floats
    signed: Any
    rows: Sequence[Record]
    p_largest: float
    strength_difference: float
    p_strength: float
    permutations: int
    within: int
    whole: int
    n: int
    dropped: int
    remarks: tuple[str, ...] = ()
    standardised: Floats | None = None
    pooled: Floats | None = None
    least_p: float = 0.0

    @property
    def largest_edge(self) -> str:
        """The edge that differs most, as ``a:b``."""
        return f"{self.rows[0]['from']}:{self.rows[0]['to']}"

    @property
    def largest_difference(self) -> float:
        """How much it differs."""
        return float(self.rows[0]["difference"])

    def records(self) -> Sequence[Record]:
        return self.rows

    def summary(self) -> Sequence[str | Grid]:
        return text.comparison(self)

    def to_dict(self) -> dict[str, Any]:
        keys = "by n dropped permutations largest_edge largest_difference p_largest"
        keys += " strength_difference p_strength"
        found = {key: getattr(self, key) for key in keys.split()}
        return {**found, "networks": list(self.groups), "edges": list(self.rows)}

    def plot(self, ax: Axes | None = None, node_groups: Any = None) -> Axes:
        """Draw each group's network, with one layout and one scale for all."""
        from propriety.models.fields.network.plots import plot_groups

        return plot_groups(self, ax, node_groups)

    def pictures(self, node_groups: Any = None) -> Sequence[Picture]:
        from propriety.models.fields.network.plots import comparison_pictures

        return comparison_pictures(self, node_groups)


def compare_networks(
    model: Ising,
    data: Any,
    rule: GivenRules | None = None,
    *,
    by: str,
    permutations: int = 1000,
    weight: str | ArrayLike | None = None,
    frequency: str | ArrayLike | None = None,
    cluster: Any = None,
    seed: int | None = 0,
) -> NetworkComparison:
    """Fit a network to each group, and test their differences by permuting the groups' labels.

    Args:
        model: Any network model. Selection is repeated in every permutation.
        data: A table, with a row an observation.
        rule: As in ``pr.fit``.
        by: The column that holds the groups.
        permutations: How many. The least p-value is 1/(permutations + 1).
        weight: As in ``pr.fit``.
        frequency: As in ``pr.fit``.
        cluster: What ties rows together. A cluster that lies in one group is permuted whole. One
            that spans groups, as a person seen before and after does, is permuted within itself.
        seed: Fixes the permutations.

    Raises:
        InputError: A group has too few rows.
        EstimateError: A group has no estimate. The message names it.
    """
    weighting = Weighting(weight, frequency, cluster)
    if np.ndim(by):
        raise InputError("by= takes the name of a column. Put the groups in the table.")
    refits = Refits(model, data, rule, weighting, "Comparing groups", by)
    fit, labels, group = refits.fit, refits.data.groups, refits.piece.group
    assert group is not None
    layout, names = fit.layout, list(fit.states)
    a, b = np.nonzero(np.triu(layout.adjacent))
    if not len(a):
        raise InputError("The graph has no edges, so there is nothing to compare.")
    require_memory(24.0 * permutations * len(a), f"{permutations:,} permutations")
    sizes, least = np.bincount(group), max(_FEWEST, 0 if model.select else layout.widest + 1)
    if sizes.min() < least:
        label = labels[sizes.argmin()]
        raise InputError(
            f"Group {label!r} of {by!r} has {plural(sizes.min(), 'usable row')}, and this network "
            f"needs at least {least:,}. Merge it with another, or leave it out with --na "
            f"{by}={label} (na= in read_table)."
        )

    def estimates(assigned: Ints, tolerance: float) -> list[Floats]:
        found = []
        for code, label in enumerate(labels):
            try:
                found.append(refits.estimate(assigned == code, tolerance))
            except EstimateError as error:
                raise EstimateError(f"In group {label!r} of {by!r}: {error}") from None
        return found

    def differences(thetas: Sequence[Floats]) -> Floats:
        """In strength, and then in each edge."""
        strengths = [np.abs(fit.weights_at(theta)[a, b]).sum() for theta in thetas]
        gaps = np.array([
            np.append(strengths[i] - strengths[j], fit.weights_at(thetas[i] - thetas[j])[a, b])
            for i, j in itertools.combinations(range(len(thetas)), 2)
        ])  # fmt: skip
        return np.asarray(gaps[0] if len(gaps) == 1 else np.abs(gaps).max(axis=0))

    def standardised(thetas: Sequence[Floats], counts: Ints) -> Floats:
        """The square of each edge's difference, on the scales of all the rows together."""
        pairs = (
            replace(fit, estimate=thetas[i] - thetas[j], n=round(1 / (1 / counts[[i, j]]).sum()))
            for i, j in itertools.combinations(range(len(thetas)), 2)
        )
        return np.asarray(np.max([standardised_squares(pair)[a, b] for pair in pairs], axis=0))

    def statistic(assigned: Ints) -> Floats:
        """The size of the difference in strength, and then in each edge."""
        thetas = estimates(assigned, ROUGH)
        gaps = np.abs(differences(thetas))
        return gaps if alike else np.append(gaps[0], standardised(thetas, np.bincount(assigned)))

    alike = fit.one_scale
    with serial_blas():
        thetas = estimates(group, EXACT)
        # The data are solved as each permutation is, so that one which restores them is a tie.
        gaps, observed = differences(thetas), statistic(group)
    permute, within, whole = _permutations(group, refits.piece.rows.cluster)
    drawn = draws(lambda rng: statistic(permute(rng)), permutations, seed, "A permutation test")
    p, weights = drawn.p_values(observed), np.array([*map(fit.weights_at, thetas)])
    largest = Draws(drawn.values[:, 1:].max(axis=1, keepdims=True), drawn.failures)
    adjusted = largest.p_values(observed[1:])
    squares = gaps[1:] ** 2 if alike else standardised(thetas, sizes)
    rows = [
        {"from": names[a[e]], "to": names[b[e]]}
        | {f"{by}={x}": float(w[a[e], b[e]]) for x, w in zip(labels, weights, strict=True)}
        | {"difference": float(gaps[1 + e]), "p_value": float(p[1 + e])}
        | {"p_adjusted": float(adjusted[e])}
        | ({} if alike else {"standardised": math.sqrt(max(squares[e], 0))})
        for e in np.argsort(-squares, kind="stable")
    ]
    own_fits = (replace(fit, estimate=x, n=int(n)) for x, n in zip(thetas, sizes, strict=True))
    few = [] if model.select else [labels[g] for g in np.flatnonzero(sizes < FEWEST_ROWS * least)]
    remarks = (*text.small_groups(few), *text.failed_permutations(drawn))
    return NetworkComparison(
        by=by,
        groups=[
            {"group": label, "n": int(n), "strength": float(np.abs(own[a, b]).sum())}
            for label, n, own in zip(labels, sizes, weights, strict=True)
        ],
        variables=names,
        weights=weights,
        signed=layout.signed,
        rows=rows,
        p_largest=float(adjusted.min()),
        strength_difference=float(gaps[0]),
        p_strength=float(p[0]),
        permutations=len(drawn.values),
        within=within,
        whole=whole,
        n=fit.n,
        dropped=fit.dropped,
        remarks=remarks,
        standardised=None if alike else np.array([one.standardised for one in own_fits]),
        pooled=fit.comparable,
        least_p=_least_p(group, refits.piece.rows.cluster),
        notes=(*fit.notes, *remarks),
    )


def _spanning(group: Ints, cluster: Ints) -> tuple[Ints, Ints, Bools]:
    """Each cluster's first row, each row's cluster, and the clusters that span groups."""
    _, first, index = np.unique(cluster, return_index=True, return_inverse=True)
    return first, index, np.bincount(index, group != group[first][index]) > 0


def _least_p(group: Ints, cluster: Ints | None) -> float:
    """The share of permutations that give the same groups, perhaps under one another's labels."""
    if cluster is None:
        return 0.0  # Twenty rows can be dealt out in more ways than there are permutations.
    from scipy.special import gammaln

    first, index, spans = _spanning(group, cluster)
    # The labels that are shuffled together: those of each spanning cluster, and of all the others.
    counts = np.zeros((len(first) + 1, group.max() + 1))
    np.add.at(counts, (index, group), spans[index])
    np.add.at(counts[-1], group[first], ~spans)
    ways = gammaln(counts.sum(axis=1) + 1).sum() - gammaln(counts + 1).sum()
    twins = Counter(column.tobytes() for column in counts.T)
    return math.exp(sum(math.lgamma(count + 1) for count in twins.values()) - ways)


def _permutations(
    group: Ints, cluster: Ints | None
) -> tuple[Callable[[np.random.Generator], Ints], int, int]:
    """What permutes the groups; and how many clusters it permutes within, and how many whole."""
    if cluster is None:
        return lambda rng: rng.permutation(group), 0, 0
    first, index, spans = _spanning(group, cluster)
    inside = np.flatnonzero(spans[index])
    inside = inside[np.argsort(index[inside], kind="stable")]

    def permute(rng: np.random.Generator) -> Ints:
        labels = group[first]
        labels[~spans] = rng.permutation(labels[~spans])
        assigned = labels[index]
        assigned[inside] = group[inside][np.lexsort((rng.random(len(inside)), index[inside]))]
        return np.asarray(assigned)

    return permute, int(spans.sum()), int((~spans).sum())
