"""Batches, streams, partitions and threads give what one call in memory gives."""

import multiprocessing
import pickle
import tracemalloc
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import pytest

import propriety as pr
from propriety.forecasts.evaluation import accumulator
from propriety.forecasts.reliability import tally
from propriety.rules import brier, log

OPTIONS = {"weight": "w", "by": "site"}


@pytest.fixture(scope="module")
def frame():
    rng = np.random.default_rng(0)
    p = rng.uniform(0.01, 0.99, 900)
    y, site = (rng.random(900) < p).astype(int), np.repeat(["c", "a", "b"], 300)
    data = pd.DataFrame({"y": y, "p": p, "q": p.round(1), "w": rng.random(900) + 1, "site": site})
    data.loc[[3, 500], "p"] = np.nan
    data.loc[700, ["y", "q"]] = [1, 0.0]
    return data


def batches(data, size=130):
    return (data[start : start + size] for start in range(0, len(data), size))


def assert_same(found, expected):
    assert (found.n, found.dropped_by_reason) == (expected.n, expected.dropped_by_reason)
    for ours, theirs in zip(found.scores, expected.scores, strict=True):
        assert vars(ours) == {
            key: pytest.approx(value, rel=1e-12, abs=1e-14) if isinstance(value, float) else value
            for key, value in vars(theirs).items()
        }


def test_a_stream_of_tables(frame):
    whole = pr.evaluate("y", data=frame, **OPTIONS)
    assert 700 in whole["q", "log"].infinite_rows
    assert_same(pr.evaluate("y", data=batches(frame), **OPTIONS), whole)


def test_updates_merges_and_pickles(frame):
    halves = [pr.Accumulator(), pr.Accumulator()]
    for index, part in enumerate(batches(frame)):
        halves[index > 2].update("y", ["p", "q"], data=part, **OPTIONS)
    before = halves[0].n
    both = halves[0] + pickle.loads(pickle.dumps(halves[1]))
    assert halves[0].n == before
    assert_same(both.result(), pr.evaluate("y", data=frame, **OPTIONS))


def test_a_reused_buffer_and_a_refused_batch_change_nothing():
    y, p, w = np.array([0, 1]), np.array([0.25, 0.75]), np.ones(2)
    running = pr.Accumulator(brier).update(y, p, w)
    y[:], p[:], w[:] = 0, 2, 5
    with pytest.raises(pr.InputError):
        running.update(y, p)
    with pytest.raises(pr.InputError, match="same forecasters"):
        running.update([0], {"other": [0.5]})
    with pytest.raises(pr.InputError, match="same rules"):
        running.merge(pr.Accumulator(log))
    assert (running.result().score, running.result().discrimination) == (0.0625, 0.25)


@pytest.mark.parametrize("name", ["screening", "biopsy"])
@pytest.mark.parametrize("odd", [None, "benign"])
@pytest.mark.parametrize("step", [1, -1])
def test_a_batch_need_not_hold_the_event_that_the_rule_names(examples, name, odd, step):
    rule = pr.io.read_rule(examples / f"{name}.toml")
    data = pd.DataFrame({"y": [odd, odd, "malignant", "benign"], "p": [0.1, 0.2, 0.3, 0.4]})[::step]
    found = pr.evaluate("y", "p", rule, data=batches(data, 2))
    assert_same(found, pr.evaluate("y", "p", rule, data=data, event="malignant"))


def test_a_stream_that_never_holds_the_rules_event_asks_for_one(examples):
    rule = pr.io.read_rule(examples / "screening.toml")
    data = pd.DataFrame({"y": ["cancer"] * 4, "p": 0.5})
    with pytest.raises(pr.InputError, match=r"'cancer'.*Which is the event"):
        pr.evaluate("y", "p", rule, data=batches(data, 2))
    assert pr.evaluate("y", "p", rule, data=batches(data, 2), event="malignant").n == 4


def test_a_third_outcome_is_refused_though_no_batch_has_three():
    running = pr.Accumulator(event="won").update(["won"], [0.5]).update(["lost"], [0.5])
    with pytest.raises(pr.InputError, match="'lost' and another 'drawn'"):
        running.update(["won", "drawn"], [0.5, 0.5])


def test_a_column_that_stops_being_probabilities_is_never_scored_in_part():
    parts = [{"y": [0, 1], "p": [0.2, 0.7], "x": x} for x in ([None, None], [0.1, 0.9])]
    with pytest.raises(pr.InputError, match=r"disagree.*'x'"):
        pr.evaluate("y", data=iter(parts))


def test_the_decomposition_is_given_up_at_the_limit_unless_asked_for(frame, monkeypatch):
    monkeypatch.setattr(accumulator, "MOST_HELD", 400)
    whole = pr.evaluate("y", "p", data=frame)
    limited = pr.evaluate("y", "p", data=batches(frame))
    assert (limited.score, limited.miscalibration) == (pytest.approx(whole.score), None)
    assert "--decompose" in limited.notes[-1]
    assert_same(pr.evaluate("y", "p", data=batches(frame), decompose=True), whole)
    assert pr.evaluate("y", "q", data=batches(frame)).miscalibration is not None


@pytest.mark.parametrize(("digits", "decompose"), [(17, False), (2, None)])
def test_memory_does_not_grow_with_the_stream(digits, decompose):
    def peak(count):
        rng = np.random.default_rng(0)
        stream = (
            {"y": rng.integers(2, size=20_000), "p": rng.random(20_000).round(digits)}
            for _ in range(count)
        )
        tracemalloc.start()
        assert pr.evaluate("y", "p", brier, data=stream, decompose=decompose).n == 20_000 * count
        size = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        return size

    assert peak(40) < 1.2 * peak(4)


def test_dask_frames_and_arrays(frame):
    dask = pytest.importorskip("dask")
    import dask.array as da
    import dask.dataframe as dd

    with dask.config.set(scheduler="synchronous"):
        parts = dd.from_pandas(frame, npartitions=4)
        whole = pr.evaluate("y", data=frame, **OPTIONS)
        assert_same(pr.evaluate("y", data=parts, **OPTIONS), whole)
        later = pr.evaluate("y", "p", data=frame[frame.site == "b"])
        assert_same(pr.evaluate("y", "p", data=parts[parts.site == "b"]), later)
        assert_same(pr.evaluate(parts.y, parts.p), pr.evaluate(frame.y, frame.p))
        y, p = frame.y.to_numpy(), np.c_[1 - frame.q, frame.q]
        found = pr.evaluate(da.from_array(y, 200), da.from_array(p, (350, 1)))
        assert_same(found, pr.evaluate(y, p))
        with pytest.raises(pr.InputError, match="all must be"):
            pr.evaluate(y, da.from_array(p))


def large(_=None):
    rng = np.random.default_rng(0)
    p = rng.random(300_000)
    y = rng.random(len(p)) < p
    found = [pr.evaluate(y, p, weight=w).scores for w in (None, p + 1)]
    return found, log.mean_score(y, p)


@pytest.mark.filterwarnings("ignore:.*fork")
def test_results_are_identical_on_any_threads_and_after_a_fork(monkeypatch):
    monkeypatch.setattr(tally, "_CHUNK", 2**13)
    monkeypatch.setenv("PROPRIETY_THREADS", "1")
    expected = large()
    monkeypatch.setenv("PROPRIETY_THREADS", "2")
    with ThreadPoolExecutor(3) as pool:
        assert list(pool.map(large, range(3))) == [expected] * 3
    with multiprocessing.get_context("fork").Pool(1) as pool:
        assert pool.apply_async(large).get(60) == expected


def test_several_threads_may_update_one_accumulator(frame):
    running = pr.Accumulator()
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda part: running.update("y", "p", data=part), batches(frame, 20)))
    assert_same(running.result(), pr.evaluate("y", "p", data=frame))
