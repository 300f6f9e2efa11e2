"""A rule's spelling stands for the rule wherever one is taken."""

import numpy as np
import pytest

import propriety as pr

rng = np.random.default_rng(0)
P = rng.uniform(0.1, 0.9, 60)
Y, ROWS = rng.random(60) < P, rng.integers(2, size=(60, 2))
FIELD = pr.models.PottsField.of([[1, 0], [0, 0]], [[[2, 0], [0, 2]]], "AB")
TAKERS = {
    "evaluate": lambda rule: pr.evaluate(Y, P, rule).text(),
    "compare": lambda rule: pr.compare(Y, {"a": P, "b": P**2}, rule).text(),
    "fit": lambda rule: pr.fit(pr.models.Ising(), ROWS, rule).text(),
    "fit, by column": lambda rule: pr.fit(pr.models.Ising(), ROWS, {"x0": rule}).text(),
    "fit.score": lambda rule: pr.fit(pr.models.Ising(), ROWS).score(ROWS, rule),
    "site_scores": lambda rule: FIELD.site_scores("AB", rule),
    "over_events": lambda rule: pr.rules.over_events(rule, 3).losses([0.2, 0.3, 0.5]),
    "from_problems": lambda rule: pr.rules.from_problems([rule], [1]).losses([0.2, 0.8]),
    "additive": lambda rule: pr.local.additive(rule, [(0, 1), (1, 2)]).name,
    "trust": lambda rule: pr.decisions.trust(P, outcome=Y).expected_scores(rule),
}


@pytest.mark.parametrize("taker", TAKERS)
def test_a_spelling_is_its_rule(taker):
    call = TAKERS[taker]
    np.testing.assert_array_equal(call("Beta: 1/2,50%"), call(pr.rules.beta(0.5, 0.5)))
    with pytest.raises(pr.InputError, match="Did you mean brier"):
        call("breir")
