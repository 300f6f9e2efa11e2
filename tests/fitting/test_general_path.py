"""Every model's kernels, against the plain sum over the cliques that its blocks supply."""

import numpy as np
import pytest

import propriety as pr
from propriety.fitting import Block, Weighting
from propriety.fitting.estimate import checked_pair
from propriety.fitting.jackknife import RowCurvatures

rng = np.random.default_rng(0)
WEIGHTS = {"weight": rng.uniform(0.5, 2, 120), "frequency": rng.integers(1, 4, 120)}
BINARY, STATES = rng.integers(2, size=(120, 4)), rng.integers(3, size=(120, 3))
COUNTS = {"y": rng.poisson(3, 120), "x": rng.normal(size=120)}
IMAGE = rng.integers(2, size=(9, 10))


def runs(x):
    return {"ones": x.sum(axis=1), "runs": (x[:, 1:] * x[:, :-1]).sum(axis=1)}


def run_changes(x, variables, values):
    step, padded = values - x[variables], np.pad(x, 1)
    return np.c_[step, step * (padded[variables] + padded[variables + 2])]


def curved(theta, x):
    return theta[0] * x.sum() + theta[1] ** 2 * x[1:] @ x[:-1]


CUBE = pr.local.Product([(0, 1)] * 4)
# A name, then the model, its data and the keywords of ``pr.fit``.
CASES = {
    "ising": (pr.models.Ising(), BINARY, {}),
    "ising, weighted": (pr.models.Ising(), BINARY, WEIGHTS),
    "categorical": (pr.models.CategoricalNetwork(), STATES, WEIGHTS),
    "network, pairs": (pr.models.CategoricalNetwork(), STATES, {**WEIGHTS, "cliques": "pairs"}),
    "network, all": (pr.models.CategoricalNetwork(), STATES, {**WEIGHTS, "cliques": "all"}),
    "potts": (pr.models.Potts(), STATES, WEIGHTS),
    "lattice": (pr.models.Lattice(), IMAGE, {}),
    "lattice, pairs": (pr.models.Lattice(neighbours=8), IMAGE, {"cliques": "pairs"}),
    "lattice, 2x2": (pr.models.Lattice(centred=True), IMAGE, {"cliques": "2x2"}),
    "lattice, 3x3": (pr.models.Lattice(), IMAGE, {"cliques": "3x3"}),
    "lattice, all": (pr.models.Lattice(), STATES[:2], {"cliques": "all"}),
    "poisson": (pr.models.Counts("y ~ x"), COUNTS, WEIGHTS),
    "com-poisson": (pr.models.Counts("y ~ x", "com-poisson"), COUNTS, WEIGHTS),
    **{
        f"{name}, {cliques}": (model, COUNTS, {**WEIGHTS, "cliques": cliques})
        for name, model in {
            "geometric": pr.models.Counts("y ~ x", "geometric"),
            "binomial": pr.models.Counts("y ~ x", "binomial", trials=12),
            "dispersion": pr.models.Counts("y ~ x", "com-poisson", dispersion="x"),
            "negative binomial": pr.models.Counts("y ~ x", "negative-binomial"),
            "hurdle": pr.models.Counts("y ~ x", "negative-binomial", zeros="hurdle"),
            "inflated": pr.models.Counts("y ~ x", "com-poisson", zeros="inflated"),
            "inflated trials": pr.models.Counts("y ~ x", "binomial", trials=12, zeros="inflated"),
            "hurdle trials": pr.models.Counts("y ~ x", "binomial", trials=12, zeros="hurdle"),
        }.items()
        for cliques in ("pairs", "all")
    },
    "poisson, all": (pr.models.Counts("y ~ x"), COUNTS, {"cliques": "all"}),
    "com-poisson, all": (pr.models.Counts("y ~ x", "com-poisson"), COUNTS, {"cliques": "all"}),
    "log-linear": (pr.models.LogLinear(runs, CUBE), BINARY, WEIGHTS),
    "log-linear, pairs": (pr.models.LogLinear(runs, CUBE), BINARY, {"cliques": "pairs"}),
    "log-linear, all": (pr.models.LogLinear(runs, CUBE), BINARY, {"cliques": "all", **WEIGHTS}),
    "log-linear, changes": (pr.models.LogLinear(runs, CUBE, change=run_changes), BINARY, WEIGHTS),
    "jax, all": (pr.models.JaxModel(curved, [0, 1], CUBE), BINARY, {"cliques": "all", **WEIGHTS}),
}


class Plain(Block):
    """A block's cliques, with none of its kernels."""

    def __init__(self, block):
        super().__init__(block.rows)
        self.block = block

    def cliques(self, theta, order):
        return self.block.cliques(theta, order)


def close(actual, desired, tolerance=1e-8):
    np.testing.assert_allclose(actual, desired, atol=tolerance * np.abs(desired).max(), rtol=0)


@pytest.fixture(params=[(name, rule) for name in CASES for rule in ("log", "brier")], ids=" ".join)
def at(request):
    """A problem, a point that is not its minimum, and its blocks."""
    name, rule = request.param
    model, data, keywords = CASES[name]
    model, rule = checked_pair(model, rule, keywords.get("cliques"))
    weighting = Weighting(keywords.get("weight"), keywords.get("frequency"))
    problem = model.problem(data, rule, weighting)
    theta = problem.start + np.random.default_rng(1).uniform(0, 0.2, len(problem.start))
    return problem, theta, [block for piece in problem.blocks.collect(list) for block in piece]


def test_totals_are_the_sum_over_cliques(at):
    problem, theta, blocks = at
    plain = [Plain(block).totals(theta, 2) for block in blocks]
    plain, own = sum(plain[1:], plain[0]), problem.totals(theta, 1 if problem.search else 2)
    close(own.score, problem.scale * plain.score)
    close(own.gradient, problem.scale * plain.gradient)
    if not problem.search:
        close(own.hessian, problem.scale * plain.hessian, 1e-6)


def test_derivatives_are_those_of_the_score(at):
    problem, theta, _ = at
    step = 1e-5 * np.random.default_rng(2).normal(size=len(theta))
    here, ahead, behind = (problem.totals(theta + sign * step, 1) for sign in (0, 1, -1))
    close(here.gradient @ step, (ahead.score - behind.score) / 2, 1e-5)
    if not problem.search:
        close(problem.totals(theta, 2).hessian @ step, (ahead.gradient - behind.gradient) / 2, 1e-5)


def test_what_errors_need_of_each_row_adds_up(at):
    problem, theta, blocks = at
    direction = np.random.default_rng(2).normal(size=len(theta))
    for block in blocks:
        plain = Plain(block)
        close(block.row_scores(theta), plain.row_scores(theta))
        close(block.row_gradients(theta), plain.row_gradients(theta))
        if problem.leverage != "even":
            rows = RowCurvatures(block, theta)
            close(rows.gradients(), plain.row_gradients(theta))
            products = rows.times(np.tile(direction, (len(block.rows), 1)))
            if all(batch.curvature is None for batch in block.cliques(theta, 2)):
                close(block.rows.mass @ products, plain.totals(theta, 2).hessian @ direction, 1e-6)
