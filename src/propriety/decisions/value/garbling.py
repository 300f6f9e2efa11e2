"""Find a garbling that turns one experiment into another, or a decision that shows there is none.

By Blackwell's theorem an experiment with likelihood A is at least as valuable as one with
likelihood B, in every decision, exactly when B = AG for a matrix G whose rows are distributions. G
is called a garbling.

With two states every decision is a sum of thresholds, so both proofs come from a sort. With more, a
linear program finds the nearest garbling, and if that misses, its dual is a table of utilities.
Either proof is checked against the likelihoods, so no verdict relies on the solver alone.
"""

from dataclasses import dataclass

import numpy as np

from propriety._base.errors import EstimateError
from propriety._base.types import Floats, Ints
from propriety.decisions.value.experiments import Experiment, threshold_loss, value
from propriety.rules.base import Rule
from propriety.rules.binary import threshold
from propriety.rules.decision import from_decision
from propriety.rules.simplex import normalised, softmax

# Experiments that differ by less than this, in probability, count as the same.
_TOLERANCE = 1e-8
_MOST_CELLS = 2**24
_MOST_COEFFICIENTS = 200_000
_MOST_SECONDS = 30


@dataclass(frozen=True, eq=False)
class Proof:
    """Why one experiment is, or is not, at least as valuable as another under every proper rule.

    Attributes:
        garbling: If it is, the chance of turning each of its signals (rows) into each of the
            other's (columns), so that ``likelihood @ garbling`` is the other's likelihood.
        loss: If it is not, a decision, by action and state, in which the other is worth more.
        rule: That decision as a rule; for two states, a single threshold.
        values: What this experiment and the other are worth under that rule and the prior.
    """

    garbling: Floats | None = None
    loss: Floats | None = None
    rule: Rule | None = None
    values: tuple[float, float] | None = None

    @property
    def holds(self) -> bool:
        """Whether it is at least as valuable."""
        return self.garbling is not None


def _too_large(first: Floats, second: Floats) -> EstimateError:
    return EstimateError(
        f"Experiments of {first.shape[1]:,} and {second.shape[1]:,} signals in {len(first):,} "
        "states are too large to order. Join signals that say nearly the same."
    )


def _pooled(likelihood: Floats) -> tuple[Floats, Ints]:
    """The experiment with signals of equal posterior merged, and the group of each signal."""
    mass = likelihood.sum(axis=0)
    seen = mass > 1e-3 * _TOLERANCE / len(mass)
    shapes = np.divide(likelihood, mass, out=np.zeros_like(likelihood), where=seen)
    group = np.unique(shapes.round(10), axis=1, return_inverse=True)[1].ravel()
    return np.stack([np.bincount(group, row) for row in likelihood]), group


def _binary_flow(source: Floats, target: Floats) -> Floats:
    """For two states, the flow of mass from each signal of ``source`` to each of ``target``.

    The source's signals are sorted by posterior. Each signal of the target in turn takes, from the
    mass that is left, the interval that has its own mass and mean posterior. If a garbling exists,
    this greedy choice leaves enough for every later signal.
    """
    order = np.argsort(np.arctan2(source[1], source[0]))
    left = source.sum(axis=0)[order]
    posterior = source[1, order] / np.maximum(left, 1e-300)
    flow = np.zeros((source.shape[1], target.shape[1]))
    for column, (mass, wanted) in enumerate(zip(target.sum(axis=0), target[1], strict=True)):
        edges, moment = (np.append(0.0, x.cumsum()) for x in (left, left * posterior))
        starts = np.sort(np.clip(np.append(edges, edges - mass), 0, max(edges[-1] - mass, 0)))
        held = np.interp(starts + mass, edges, moment) - np.interp(starts, edges, moment)
        start = np.interp(wanted, np.maximum.accumulate(held), starts)
        taken = np.minimum(np.diff(np.clip(edges, start, start + mass)), left)
        flow[order, column], left = taken, left - taken
    return flow


def _nearest_flow(source: Floats, target: Floats) -> tuple[Floats, Floats]:
    """The flow between signals that comes nearest to ``target``, and the dual's utilities.

    Let m be the column sums of the source A, and B the target. The linear program is

        minimise ‖A·diag(m)⁻¹·F - B‖₁ over F ≥ 0 whose row sums are m.

    The garbling is diag(m)⁻¹F. The multipliers of the constraints on B are a utility for each state
    and action, under which B is worth more than A if the minimum is above 0.
    """
    from scipy import sparse
    from scipy.optimize import linprog

    n, m, cells = source.shape[1], target.shape[1], target.size
    # The unknowns are the garbling times each signal's mass, so rare signals are well scaled.
    mass = source.sum(axis=0)
    shapes = np.divide(source, mass, out=np.zeros_like(source), where=mass > 0)
    shapes[shapes < 1e-12] = 0
    if m * np.count_nonzero(shapes) > _MOST_COEFFICIENTS:
        raise _too_large(source, target)
    slack = sparse.eye_array(cells)
    constraints = sparse.block_array(
        [
            [sparse.kron(sparse.csr_array(shapes), sparse.eye_array(m), "csr"), slack, -slack],
            [sparse.kron(sparse.eye_array(n), np.ones((1, m)), "csr"), None, None],
        ]
    )
    # Likelihoods that span many orders of magnitude can defeat either method, but seldom both.
    for method, tolerance in [("highs-ipm", 1e-10), ("highs-ds", 1e-9)]:
        limits = {f"{side}_feasibility_tolerance": tolerance for side in ("primal", "dual")}
        found = linprog(
            np.append(np.zeros(n * m), np.ones(2 * cells)),
            A_eq=constraints,
            b_eq=np.append(target, mass),
            method=method,
            options={**limits, "presolve": False, "time_limit": _MOST_SECONDS},
        )
        if found.success:
            break
    else:
        raise EstimateError(f"The search for a garbling did not finish: {found.message}")
    flow = found.x[: n * m].reshape(n, m)
    return flow, found.eqlin.marginals[:cells].reshape(target.shape)


def _largest_gain(first: Floats, second: Floats) -> tuple[float, Floats]:
    """For two equally likely states, the most that ``second`` gains at a threshold, and where."""
    # The gain peaks where the first's loss has a kink, which is at one of its posteriors.
    odds = first[:, first.sum(axis=0) > 0]
    kinks = odds[1] / odds.sum(axis=0)
    gains = threshold_loss(first, kinks) - threshold_loss(second, kinks)
    return float(gains.max()), odds[:, gains.argmax()] / odds[:, gains.argmax()].sum()


def _reversing_threshold(chances: Floats, first: Floats, second: Floats, odds: Floats) -> Proof:
    """A refutation by the threshold that these odds give under the prior, in few digits."""
    joint = chances * odds
    q = np.array([float(f"{joint[1] / joint.sum():.{digits}g}") for digits in range(1, 18)])
    q = np.minimum(q, np.nextafter(1, 0))
    gains = np.subtract(*(threshold_loss(chances[:, None] * x, q) for x in (first, second)))
    at = float(q[np.argmax(gains >= 0.9 * gains[-1])])
    return _refutation(chances, first, second, np.array([[0, 1 - at], [at, 0]]), threshold(at))


def _reversing_table(chances: Floats, first: Floats, second: Floats, utility: Floats) -> Proof:
    """A refutation by the decision whose utilities, times the prior, are ``utility``."""
    possible = chances > 0
    loss = np.zeros((utility.shape[1], len(chances)))
    loss[:, possible] = (utility.max(axis=1) - utility.T) * (
        chances[possible].min() / chances[possible]
    )
    loss = np.unique(loss / loss.max(), axis=0)
    return _refutation(chances, first, second, loss, from_decision(loss=loss))


def _refutation(chances: Floats, first: Floats, second: Floats, loss: Floats, rule: Rule) -> Proof:
    values = value(chances, first, rule), value(chances, second, rule)
    return Proof(loss=loss, rule=rule, values=values)


def _subsample(large: int, small: int) -> Floats:
    """The garbling that keeps ``small`` of ``large`` runs at random.

    It is hypergeometric: from a count of s, it keeps k with probability C(small, k)·C(large -
    small, s - k)/C(large, s).
    """
    from scipy.special import gammaln

    def log_choose(n: int, k: Ints) -> Floats:
        table = -gammaln(np.arange(n + 1) + 1) - gammaln(np.arange(n, -1, -1) + 1)
        return np.where((k >= 0) & (k <= n), table.take(k, mode="clip"), -np.inf)

    seen, kept = np.ogrid[: large + 1, : small + 1]
    return softmax(log_choose(small, kept) + log_choose(large - small, seen - kept))


def prove(chances: Floats, one: Experiment, other: Experiment) -> Proof:
    """Decide whether ``other`` is a garbling of ``one`` in the states that are possible."""
    first, second = one.likelihood, other.likelihood
    ours, theirs = first[chances > 0], second[chances > 0]
    binary = len(ours) == len(chances) == 2
    for i in range(len(ours) - 1):  # A decision about two states is the easiest proof to read.
        gain, odds = _largest_gain(ours[i : i + 2], theirs[i : i + 2])
        if gain > _TOLERANCE and binary:
            return _reversing_threshold(chances, first, second, odds)
        if gain > _TOLERANCE:
            utility: Floats = np.zeros((len(ours), 2))
            utility[i : i + 2, 1] = -odds[1], odds[0]
            return _reversing_table(chances, first, second, utility)
    if ours.shape[1] * theirs.shape[1] > _MOST_CELLS:
        raise _too_large(ours, theirs)
    if one.repeats > other.repeats and np.array_equal(one.once, other.once):
        kept = _subsample(one.repeats, other.repeats)
        # A single run lists its first signal first, where a count of 1 comes second.
        return _checked(ours, theirs, kept if other.repeats > 1 else kept[:, ::-1])
    (source, rows), (target, columns) = _pooled(ours), _pooled(theirs)
    if binary:
        flow = _binary_flow(source, target)
    else:
        flow, utility = _nearest_flow(source, target)
        worth = [(utility.T @ one).max(axis=0).sum() for one in (ours, theirs)]
        if worth[1] - worth[0] > _TOLERANCE:
            return _reversing_table(chances, first, second, utility)
    flow = np.maximum(flow, 0.0)
    flow[~flow.any(axis=1)] = 1.0  # A signal that never comes may go anywhere.
    mass = theirs.sum(axis=0) + 1e-300
    garbling = normalised(flow)[np.ix_(rows, columns)]
    garbling *= mass / np.bincount(columns, mass)[columns]
    return _checked(ours, theirs, garbling)


def _checked(ours: Floats, theirs: Floats, garbling: Floats) -> Proof:
    """The proof by this garbling G, once every entry of AG - B is seen to be negligible."""
    if (miss := np.abs(ours @ garbling - theirs).max()) > 10 * _TOLERANCE:
        raise EstimateError(
            f"The best garbling found misses by {miss:.1g}, too little for a decision to show."
        )
    return Proof(garbling=garbling)
