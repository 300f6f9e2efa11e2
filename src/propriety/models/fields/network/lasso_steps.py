"""The lasso's compiled steps. They have a file of their own so that Numba loads only on use.

Each regression minimises f(z) + λ Σ_g w_g‖z_g‖, where f is its mean score and z_g a group of its
coefficients. A step minimises that sum with f replaced by a quadratic model, and the next pass over
the data corrects the model's Hessian by the BFGS formula. Only ``follow_logistic`` reads the rows.
"""

from typing import Any, TypeAlias

import numpy as np

from propriety._base.jit import kernel
from propriety._base.types import Array, Floats, Ints

State: TypeAlias = tuple[Floats, Floats, Floats, Floats, Floats]
"""For each regression: its best point z, f there, the gradient, the Hessian, and the next point."""

PENALTIES = 100  # The points of a path.
PATIENCE = 200  # Steps at one penalty.
STALE = 4  # The Hessian is measured again after so many steps at one penalty.
SLACK = 1e-6  # The relative error of f in single precision.


def allowance(margin: Any, penalty: Any, noise: Any) -> Any:
    """The violation of the KKT conditions that is allowed before a point's last step.

    It is least while some neighbour is about to enter or leave, and so the ``margin`` is small.
    """
    return np.minimum(np.maximum(margin, 2e-4 * penalty), 1e-2 * penalty) + noise


_allowance = kernel(allowance)


@kernel
def record(path: Any, deviance: float, freedom: float, groups: float) -> bool:
    """Judge a path's solution by EBIC, and decide if the path goes on. True for its best so far."""
    price = freedom * path.cost + groups * path.search_cost
    better: bool = deviance + price < path.best
    if better:
        path.best = deviance + price
    path.passed += 1
    gain = abs(path.deviance - deviance) / path.null
    level = path.passed >= 5 and (gain < 1e-5 or deviance < 1e-3 * path.null)
    # No later point can win, even if it has lost two groups and a tenth of the rest.
    beaten = path.floor + price * (0.9 - 2 / max(groups, 1.0)) > path.best
    path.live = not (level or beaten) and path.passed < PENALTIES
    path.deviance, path.tries = deviance, 0
    return better


@kernel
def follow_logistic(
    who: Ints,
    rows: tuple[Array, Array, Array],
    paths: Array,
    chosen: Floats,
    state: State,
    starts: Ints,
    weights: Floats,
    gauges: tuple[Floats, Floats, Floats, Floats, Ints],
) -> None:
    """Take logistic regressions along their paths, until each ends or needs a new Hessian.

    ``rows`` holds the standardised design, and each response's signs and shares of the mass.
    ``gauges`` are the ``penalty``, ``noise``, ``violation``, ``found`` and ``age`` of the steps.
    """
    (design, signs, shares), (penalty, noise, violation, found, age) = rows, gauges
    score, gradient = np.empty(1), np.empty((1, len(design)))
    lambdas, work = np.empty((1, weights.shape[1])), np.empty(design.shape[1], np.float32)
    for i in range(len(who)):
        v, one = who[i], who[i : i + 1]
        path, trial = paths[v], state[4][v]
        for g in range(weights.shape[1]):
            lambdas[0, g] = weights[v, g] * penalty[v]
        while path.live and age[v] < STALE and path.tries <= PATIENCE:
            score[0] = _logistic(design, signs[v], shares[v], trial, gradient[0], work)
            accept_steps(
                one, score, gradient, state, starts, lambdas, noise, np.float64(SLACK), violation
            )
            path.tries += 1
            if violation[v] == np.inf:
                continue
            age[v] += 1
            propose_steps(one, state, starts, lambdas, found)
            if violation[v] > _allowance(found[0, v], penalty[v], noise[v]):
                continue
            if record(path, 2 * path.n * found[1, v], found[2, v], found[2, v]):
                path.chosen_penalty = penalty[v]
                for j in range(len(trial)):
                    chosen[v, j] = trial[j]
            if path.live:
                penalty[v], age[v] = penalty[v] * path.shrink, 0
                for g in range(weights.shape[1]):
                    lambdas[0, g] *= path.shrink
                propose_steps(one, state, starts, lambdas, found)


@kernel
def _logistic(
    design: Array, signs: Array, shares: Array, z: Floats, gradient: Floats, work: Array
) -> float:
    """The mean of ln(1 + exp t), where t is the log-odds against what happened, and its gradient.

    The C library's exp and log take one number at a time, so series that can be vectorised stand
    in for them. Their errors are under 1e-7, as are those of the single-precision sums.
    """
    for i in range(len(work)):
        work[i] = 0
    for j in range(len(z)):
        if z[j] != 0:
            slope, column = np.float32(z[j]), design[j]
            for i in range(len(work)):
                work[i] += slope * column[i]
    score = 0.0
    for i in range(len(work)):
        t = np.float64(signs[i] * work[i])
        r = abs(t) * (1 / 64) if abs(t) < 64 else 1.0
        e = 1 - r * (1 - r * (1 / 2 - r * (1 / 6 - r * (1 / 24))))
        for _ in range(6):  # exp(-|t|) is the 64th power of exp(-r).
            e *= e
        inverse = 1 / ((1 + e) * (2 + e))
        s = e * (1 + e) * inverse  # ln(1 + e) = 2 artanh s, for s = e/(2 + e).
        q = s * s
        tail = 1 / 7 + q * (1 / 9 + q * (1 / 11 + q * (1 / 13)))
        series = 1 + q * (1 / 3 + q * (1 / 5 + q * tail))
        score += shares[i] * (2 * s * series + (t if t > 0 else 0.0))
        work[i] = shares[i] * signs[i] * (1.0 if t > 0 else e) * (2 + e) * inverse
    for j in range(len(z)):
        total, column = np.float32(0), design[j]
        for i in range(len(work)):
            total += work[i] * column[i]
        gradient[j] = total
    return score


@kernel
def accept_steps(
    who: Ints,
    scores: Floats,
    gradients: Floats,
    state: State,
    starts: Ints,
    penalties: Floats,
    noise: Floats,
    slack: float,
    violations: Floats,
) -> None:
    """Given f and its gradient at the next points, move there if that is downhill.

    ``starts`` says where each group begins, and ``penalties`` holds each regression's λw, which is
    infinite for a group that is held at 0. ``violations`` gets the largest violation of the KKT
    conditions at the new point, or infinity if the step has been halved instead.
    """
    points, best, slopes, hessians, trials = state
    for i in range(len(who)):
        v, lambdas, new = who[i], penalties[i], gradients[i]
        at, trial, gradient = points[v], trials[v], slopes[v]
        finite = scores[i] + _norm(new, starts[0], len(new)) < np.inf
        if finite and best[v] < np.inf:
            _update(hessians[v], at, trial, gradient, new, 10 * noise[v])
        rise, violation = scores[i] - best[v] - slack * abs(best[v]), 0.0
        for g in range(len(lambdas)):
            a, b, lam = starts[g], starts[g + 1], lambdas[g]
            if lam < np.inf:
                size, squares = _norm(trial, a, b), 0.0
                for j in range(a, b):
                    squares += (new[j] + (lam * trial[j] / size if size else 0.0)) ** 2
                rise += lam * (size - _norm(at, a, b))
                violation = max(violation, np.sqrt(squares) - (0.0 if size else lam))
        if finite and (best[v] == np.inf or rise <= 0):
            best[v], violations[v] = scores[i], violation
            for j in range(len(at)):
                at[j], gradient[j] = trial[j], new[j]
        else:
            violations[v] = np.inf
            for j in range(len(at)):
                trial[j] = (at[j] + trial[j]) / 2


@kernel
def propose_steps(who: Ints, state: State, starts: Ints, penalties: Floats, found: Floats) -> None:
    """Move the next points to the model's minimum.

    ``found`` gets three values for each regression: how far the gradient would have to change for a
    group to enter or leave; the model's value of f; and the penalised groups that are in.
    """
    points, best, slopes, hessians, trials = state
    slope = np.empty(trials.shape[1])
    for i in range(len(who)):
        v, lambdas = who[i], penalties[i]
        at, trial, gradient, hessian = points[v], trials[v], slopes[v], hessians[v]
        for j in range(len(at)):
            slope[j] = gradient[j]
        for j in range(len(at)):
            _add(slope, hessian, j, trial[j] - at[j])
        _coordinate_descent(trial, slope, hessian, starts, lambdas)
        margin, score, count = np.inf, best[v], 0.0
        for j in range(len(at)):
            score += (gradient[j] + slope[j]) * (trial[j] - at[j]) / 2
        for g in range(len(lambdas)):
            a, b, lam = starts[g], starts[g + 1], lambdas[g]
            if 0 < lam < np.inf:
                size = _norm(trial, a, b)
                margin = min(margin, size * hessian[a, a] if size else lam - _norm(slope, a, b))
                count += size > 0
        found[0, v], found[1, v], found[2, v] = margin, score, count


@kernel
def _update(
    hessian: Floats, at: Floats, trial: Floats, before: Floats, after: Floats, noise: float
) -> None:
    """The BFGS update H + yyᵀ/sᵀy - Hs(Hs)ᵀ/sᵀHs, for step s and change y in the gradient.

    It is damped: if sᵀy < 0.2·sᵀHs, then y is moved towards Hs until those two are equal.
    """
    size = len(at)
    expected, change = np.empty(size), np.empty(size)
    for j in range(size):
        expected[j] = 0.0
    for j in range(size):
        _add(expected, hessian, j, trial[j] - at[j])
    curvature = measured = squares = 0.0
    for j in range(size):
        step = trial[j] - at[j]
        curvature += step * expected[j]
        measured += step * (after[j] - before[j])
        squares += step**2
    if not curvature > noise * np.sqrt(squares):  # The change is lost in rounding.
        return
    share = 0.8 * curvature / (curvature - measured) if measured < 0.2 * curvature else 1.0
    for j in range(size):
        change[j] = share * (after[j] - before[j]) + (1 - share) * expected[j]
    for a in range(size):
        gain, loss = change[a] / max(measured, 0.2 * curvature), expected[a] / curvature
        for b in range(size):
            hessian[a, b] += gain * change[b] - loss * expected[b]


@kernel
def _coordinate_descent(
    z: Floats, slope: Floats, hessian: Floats, starts: Ints, lambdas: Floats
) -> None:
    """Coordinate descent on the model, whose gradient at z is ``slope``. Both are kept current."""
    first, new, rest = 0.0, np.empty(len(z)), np.empty(len(z))
    waited = 0
    for _ in range(200):
        largest, moved = 0.0, 0
        for g in range(len(lambdas)):
            a, b, lam = starts[g], starts[g + 1], lambdas[g]
            if lam == np.inf:
                continue
            if b - a == 1:  # Soft thresholding.
                curvature = max(hessian[a, a], 1e-300)
                target = curvature * z[a] - slope[a]
                new[a] = np.copysign(max(abs(target) - lam, 0.0), target) / curvature
            else:
                _group_step(z, slope, hessian, a, b, lam, new, rest)
            for j in range(a, b):
                if new[j] != z[j]:
                    largest = max(largest, abs(new[j] - z[j]) * hessian[j, j])
                    _add(slope, hessian, j, new[j] - z[j])
                    z[j], moved = new[j], moved + 1
        first = max(first, largest)
        if largest <= 1e-3 * first:
            return
        # Correlated neighbours slow the sweeps down. This many cost as much as one Newton step.
        if (waited := waited + 1) > 2 + moved**2 / (4 * len(z)):
            _newton_step(z, slope, hessian, starts, lambdas)
            waited = 0


@kernel
def _newton_step(z: Floats, slope: Floats, hessian: Floats, starts: Ints, lambdas: Floats) -> None:
    """Newton's step on the model, among the groups that are in, cut where the first reaches 0."""
    own, group, size = np.empty(len(z), np.intp), np.empty(len(z), np.intp), 0
    radius = np.empty(len(lambdas))
    for g in range(len(lambdas)):
        radius[g] = _norm(z, starts[g], starts[g + 1])
        for j in range(starts[g], starts[g + 1] if radius[g] > 0 and lambdas[g] < np.inf else 0):
            own[size], group[size], size = j, g, size + 1
    square, step = np.empty((size, size)), np.empty(size)
    for a in range(size):
        j, g = own[a], group[a]
        ridge = lambdas[g] / radius[g]
        step[a] = -slope[j] - ridge * z[j]
        for b in range(a + 1):
            square[a, b] = hessian[j, own[b]]
            if group[b] == g:  # A norm is curved across its direction, though not along it.
                square[a, b] += ridge * ((a == b) - z[j] * z[own[b]] / radius[g] ** 2)
    _solve(square, step)
    move, change, moved, length = np.empty(len(z)), np.empty(len(z)), np.empty(len(z)), 1.0
    for j in range(len(z)):
        move[j] = change[j] = 0.0
    for a in range(size):
        move[own[a]] = step[a]
        _add(change, hessian, own[a], step[a])
    for g in range(len(lambdas)):
        inward = -_dot(move, z, starts[g], starts[g + 1])
        if lambdas[g] > 0 and inward > 0:
            length = min(length, radius[g] ** 2 / inward)
    for _ in range(8):
        rise = 0.0
        for j in range(len(z)):
            moved[j] = z[j] + length * move[j]
            rise += length * move[j] * (slope[j] + length * change[j] / 2)
        for g in range(len(lambdas)):
            if lambdas[g] < np.inf:
                rise += lambdas[g] * (_norm(moved, starts[g], starts[g + 1]) - radius[g])
        if rise < 0:
            for j in range(len(z)):
                z[j], slope[j] = moved[j], slope[j] + length * change[j]
            return
        length /= 2


@kernel
def _solve(square: Floats, vector: Floats) -> None:
    """Cholesky's method in place, from the lower triangle. Collinear entries are left at 0."""
    zero = min(len(vector), 0)  # A literal would have the helpers compiled a second time.
    for a in range(len(vector)):
        row = square[a]
        for b in range(a):
            row[b] = (row[b] - _row(square, b, row, zero, b)) / square[b, b]
        pivot = row[a] - _dot(row, row, zero, a)
        row[a] = np.sqrt(pivot) if pivot > 1e-9 * abs(row[a]) else np.inf
        vector[a] = (vector[a] - _dot(row, vector, zero, a)) / row[a]
    for a in range(len(vector) - 1, -1, -1):
        vector[a] /= square[a, a]
        for b in range(a):
            vector[b] -= square[a, b] * vector[a]


@kernel
def _group_step(
    z: Floats, slope: Floats, hessian: Floats, a: int, b: int, lam: float, new: Floats, rest: Floats
) -> None:
    """Put better values for the coefficients from a to b in ``new``.

    Let r be the gradient with the whole group at 0. By the KKT conditions the group stays at 0
    while ‖r‖ ≤ λw. Otherwise its length t is set by an exact search along its direction. The
    direction then takes a sweep of coordinate descent, under the ridge λw‖z‖²/2t that touches the
    penalty there.
    """
    size, along = _norm(z, a, b), 0.0
    for j in range(a, b):
        new[j], rest[j] = 0.0, slope[j] - (_row(hessian, j, z, a, b) if size else 0.0)
        along -= rest[j] * z[j]
    dual_norm = _norm(rest, a, b)  # ``rest`` is the gradient with the whole group at 0.
    if dual_norm <= lam:
        return
    keep = along > lam * size
    for j in range(a, b):
        new[j] = z[j] / size if keep else -rest[j] / dual_norm
    curvature = 1e-300
    for j in range(a, b):
        curvature += new[j] * _row(hessian, j, new, a, b)
    length = ((along / size if keep else dual_norm) - lam) / curvature
    for j in range(a, b):
        new[j] *= length
    ridge = lam / max(length, 1e-300)
    for j in range(a, b):
        new[j] -= (rest[j] + _row(hessian, j, new, a, b) + ridge * new[j]) / (hessian[j, j] + ridge)


@kernel
def _row(matrix: Floats, row: int, vector: Floats, a: int, b: int) -> float:
    total = 0.0
    for j in range(np.uint64(a), np.uint64(b)):  # Unsigned indices let the loop be vectorised.
        total += matrix[row, j] * vector[j]
    return total


@kernel
def _dot(left: Floats, right: Floats, a: int, b: int) -> float:
    total = 0.0
    for j in range(np.uint64(a), np.uint64(b)):
        total += left[j] * right[j]
    return total


@kernel
def _norm(vector: Floats, a: int, b: int) -> float:
    return float(np.sqrt(_dot(vector, vector, a, b)))


@kernel
def _add(vector: Floats, matrix: Floats, row: int, amount: float) -> None:
    if amount != 0:
        for j in range(len(vector)):
            vector[j] += amount * matrix[row, j]
