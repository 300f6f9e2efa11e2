"""Users' own models: poor starts, new rows, and fits that cannot be compared."""

import jax
import jax.numpy as jnp
import numpy as np
import pandas as pd
import pytest
from jax.scipy.special import gammaln

import propriety as pr
from propriety.fitting import compare_fits
from propriety.local import Chain, Product, Swaps, additive
from propriety.models import JaxModel, LogLinear, asymptotic_efficiency
from propriety.rules import log

RNG = np.random.default_rng(0)
COUNTS = RNG.geometric(0.3, 200) - 1
FRAME = pd.DataFrame(RNG.random((100, 3)) < [0.2, 0.5, 0.8], columns=list("abc")).astype(int)
GEOMETRIC = LogLinear(lambda y: y, Chain())
MARGINS = LogLinear(lambda x: x, Product([2] * 3))


def negative_binomial(p, y):
    return gammaln(y + jnp.exp(p[0])) - gammaln(y + 1) + y * jax.nn.log_sigmoid(p[1])


def test_a_start_at_zero_does_not_leap_onto_a_plateau():
    counts = np.random.default_rng(0).negative_binomial(3, 0.4, 1000)
    fit = pr.fit(JaxModel(negative_binomial, [0, 0], Chain()), counts)
    assert (np.abs(fit.estimate - np.log([3, 1.5])) < 3 * fit.se).all()


def test_a_poor_start_is_not_taken_to_show_that_no_estimate_exists():
    model = JaxModel(lambda p, y: -(((y - p[0]) / p[1]) ** 2) / 2, [0, 1], Chain(None))
    with pytest.raises(pr.EstimateError, match="Try a start nearer"):
        pr.fit(model, np.random.default_rng(0).poisson(100, 500))


def test_a_point_may_not_index_past_the_parameters():
    with pytest.raises(pr.InputError, match="past the end"):
        pr.fit(JaxModel(lambda p, y: p[y] * (y > 0), np.zeros(3), Chain(0, 3)), [0, 1, 2, 3])


def test_new_rows_are_read_by_the_fits_columns():
    fit = pr.fit(MARGINS, FRAME)
    right = fit.score(FRAME.to_numpy())
    np.testing.assert_array_equal(fit.score(FRAME[["c", "b", "a"]].assign(n=2)), right)
    with pytest.raises(pr.InputError, match="takes 1 column"):
        pr.fit(GEOMETRIC, COUNTS).score(FRAME.to_numpy())


def test_criteria_need_the_same_rows_in_any_order():
    fit = pr.fit(GEOMETRIC, COUNTS)
    values, times = np.unique(COUNTS, return_counts=True)
    same = compare_fits({"a": fit, "b": pr.fit(GEOMETRIC, values[::-1], frequency=times[::-1])})
    assert same.rows[1]["difference"] == pytest.approx(0, abs=1e-9)
    with pytest.raises(pr.InputError, match="not those of a"):
        compare_fits({"a": fit, "b": pr.fit(GEOMETRIC, COUNTS + 1)})


def test_rules_of_one_name_may_be_on_different_scales():
    weighted = LogLinear(lambda y: y, Chain(weight=lambda y: y + 1))
    fits = {"plain": pr.fit(GEOMETRIC, COUNTS), "weighted": pr.fit(weighted, COUNTS)}
    for held_out, rule in [(None, None), (COUNTS, None), (COUNTS, log)]:
        with pytest.raises(pr.InputError, match="different scales"):
            compare_fits(fits, held_out, rule=rule)
    assert compare_fits(fits, COUNTS, rule=additive(log, Chain())).best == "plain"


def test_copies_of_one_observation_give_no_standard_error():
    fit = pr.fit(LogLinear(lambda y: y, Chain(), base=lambda y: -(y**2)), [3, 3])
    assert fit.se is None
    assert "No standard errors exist" in str(fit)


def test_statistics_by_column():
    named = LogLinear(lambda y: pd.DataFrame({"y": y, "square": y**2}), Chain())
    assert pr.fit(named, COUNTS).names == ["y", "square"]
    with pytest.raises(pr.InputError, match="column_stack"):
        pr.fit(LogLinear(lambda y: [y, y**2], Chain()), COUNTS)


def test_efficiency_takes_parameters_laid_out_like_the_start():
    model = JaxModel(lambda p, r: p["worth"] @ r[:2], {"worth": [0, 0]}, Swaps(3))
    by_name = asymptotic_efficiency(model, {"worth": [0.5, 0.2]})
    assert by_name.overall == asymptotic_efficiency(model, [0.5, 0.2]).overall


def test_a_score_function_is_not_a_rule_to_place():
    with pytest.raises(pr.InputError, match="from_entropy"):
        additive(lambda x, p: -np.log(p[x]), Chain())
