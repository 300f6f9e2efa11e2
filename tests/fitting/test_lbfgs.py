import numpy as np
import pytest
from scipy.optimize import rosen, rosen_der

import propriety as pr
from propriety.fitting.solvers.lbfgs import lbfgs


def filling(value, slope):
    def objective(theta, gradient):
        gradient[:] = slope(theta)
        return float(value(theta))

    return objective


def bowl(size, condition):
    rng = np.random.default_rng(0)
    axes = np.linalg.qr(rng.normal(size=(size, size)))[0]
    hessian = axes * np.geomspace(1, condition, size) @ axes.T
    centre = rng.normal(size=size)
    objective = filling(
        lambda x: 1 + (x - centre) @ hessian @ (x - centre) / 2, lambda x: hessian @ (x - centre)
    )
    return objective, hessian, centre


def test_finds_the_minimum_of_a_function_that_is_not_convex():
    found = lbfgs(filling(lambda x: 1 + rosen(x), rosen_der), np.array([-1.2, 1.0, 0.5]))
    np.testing.assert_allclose(found.estimate, 1, atol=1e-6)


@pytest.mark.parametrize("tolerance", [1e-3, 1e-6, 1e-12])
@pytest.mark.parametrize("condition", [10, 1e3])
def test_the_tolerance_describes_the_distance_to_the_minimum(tolerance, condition):
    found = lbfgs(bowl(60, condition)[0], np.zeros(60), tolerance=tolerance)
    assert found.objective - 1 <= 3 * tolerance


def test_an_exact_preconditioner_needs_one_step():
    objective, hessian, centre = bowl(30, 1e6)
    found = lbfgs(objective, np.zeros(30), lambda g: np.linalg.solve(hessian, g))
    assert found.iterations <= 2
    np.testing.assert_allclose(found.estimate, centre, atol=1e-8)


def test_steps_back_from_overflow():
    def value(x):
        return np.inf if x.max() > 20 else (np.exp(x) - 1000 * x).sum()

    found = lbfgs(filling(value, lambda x: np.exp(np.minimum(x, 20)) - 1000), np.zeros(2))
    np.testing.assert_allclose(found.estimate, np.log(1000), atol=1e-6)


def test_long_single_precision_vectors_give_one_answer_on_any_threads(monkeypatch):
    bends = np.random.default_rng(1).uniform(0.5, 2, 600_000).astype(np.float32)
    objective = filling(
        lambda x: 1e3 + (bends * (x - 1) ** 2).sum(dtype=float) / 2, lambda x: bends * (x - 1)
    )
    found = []
    for threads in "12":
        monkeypatch.setenv("PROPRIETY_THREADS", threads)
        found.append(lbfgs(objective, np.zeros_like(bends), tolerance=1e-6).estimate)
    assert found[0].dtype == np.float32
    np.testing.assert_array_equal(*found)
    np.testing.assert_allclose(found[0], 1, atol=1e-3)


def test_failure_is_an_error():
    with pytest.raises(pr.EstimateError, match=r"in 3 iterations.*Try more"):
        lbfgs(bowl(60, 1e4)[0], np.zeros(60), max_iterations=3, advice="Try more.")
    with pytest.raises(pr.EstimateError, match="did not converge"):
        lbfgs(filling(np.sum, np.ones_like), np.zeros(3))
