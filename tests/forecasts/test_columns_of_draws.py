"""Which columns hold draws, and whether the draws are counts."""

import numpy as np
import pandas as pd
import pytest

import propriety as pr

RNG = np.random.default_rng(0)
DRAWS, SEEN = RNG.poisson(0.4, (60, 5)), RNG.poisson(0.4, 60)
FRAME = pd.DataFrame(DRAWS).add_prefix("flu_").assign(flu_seen=SEEN)


def score(forecast, data=None):
    return pr.evaluate(SEEN if data is None else "flu_seen", forecast, "rps", data=data).score


def test_a_pattern_does_not_take_the_outcome():
    expected = score(pr.forecasts.samples(DRAWS))
    assert score("samples(flu_*)", FRAME) == score(pr.forecasts.samples("flu*"), FRAME) == expected


def test_a_column_with_no_number_among_numbered_draws_is_asked_about():
    frame = FRAME.assign(flu_control=3)
    with pytest.raises(pr.InputError, match=r"also 'flu_control'.*samples\(flu_\[0-9\]\*\)"):
        score("samples(flu_*)", frame)
    assert score("samples(flu_[0-9]*)", frame) == score(pr.forecasts.samples(DRAWS))
    more = np.column_stack([DRAWS, frame.flu_control])
    assert score("samples(flu_[0-9]*,flu_control)", frame) == score(pr.forecasts.samples(more))


def test_a_number_in_a_pattern_is_the_whole_of_its_place():
    frame = FRAME.assign(flu_1_flag=1)
    assert score("samples(FLU [0-9]*)", frame) == score(pr.forecasts.samples(DRAWS))


def test_other_brackets_are_part_of_the_name():
    frame = FRAME.rename(columns={f"flu_{k}": f"y_rep[{k}]" for k in range(5)})
    assert score("samples(y_rep[*])", frame) == score(pr.forecasts.samples(DRAWS))


@pytest.mark.parametrize("rule", ["brier", "rps"])
def test_batches_of_rare_counts(rule):
    def accumulated(**option):
        running = pr.Accumulator(rule)
        for k in range(0, 60, 2):
            running.update(SEEN[k : k + 2], pr.forecasts.samples(DRAWS[k : k + 2], **option))
        return running.result().score

    with pytest.raises(pr.InputError, match="counts=True"):
        accumulated()
    whole = pr.evaluate(SEEN, pr.forecasts.samples(DRAWS), rule).score
    assert accumulated(counts=True) == pytest.approx(whole)
