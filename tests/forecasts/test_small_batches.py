"""An accumulator sums small batches together, which must not show in any of its answers."""

import pickle
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import propriety as pr


def cases(size, seed=0):
    rng = np.random.default_rng(seed)
    p = rng.uniform(0.05, 0.95, size)
    return rng.binomial(1, p), p, rng.uniform(0.5, 2, size)


def test_a_loop_may_reuse_its_arrays():
    y, p, w = cases(40_000)
    running, buffers = pr.Accumulator("brier"), [np.empty(50, x.dtype) for x in (y, p, w)]
    for start in range(0, len(y), 50):
        for buffer, values in zip(buffers, (y, p, w), strict=True):
            buffer[:] = values[start : start + 50]
        running.update(*buffers)
    assert running.n == len(y)
    assert running.result().score == pytest.approx(np.average((y - p) ** 2, weights=w))


def test_rows_keep_their_numbers_among_batches_of_other_kinds():
    y, p, _ = cases(100)
    p[[25, 47, 91]], p[55] = 1 - y[[25, 47, 91]], np.nan
    running = pr.Accumulator("log")
    for rows in np.split(np.arange(100), 10):
        running.update(y[rows], p[rows])
    found, whole = running.result(), pr.evaluate(y, p, "log")
    assert (found.n, found.dropped) == (99, 1)
    assert found.text() == whole.text()
    assert "25, 47 and 91" in found.text()


def test_copies_and_merges_hold_every_batch(tmp_path):
    y, p, _ = cases(60)
    running = pr.Accumulator("brier")
    for rows in np.split(np.arange(60), 6):
        running.update(y[rows], p[rows])
    pr.save(running, tmp_path / "running")
    running.update(y[:10], p[:10]).update(y[:10], p[:10])
    assert pr.load(tmp_path / "running").update(y[:5], p[:5]).n == 65
    assert pr.Accumulator("brier").merge(running).n == 80
    assert pickle.loads(pickle.dumps(running.update(y[:10], p[:10]))).n == 90
    assert (running + running.update(y[:10], p[:10])).n == 200


def test_a_batch_that_differs_is_refused_at_once():
    y, p, _ = cases(10)
    running = pr.Accumulator().update(y, {"a": p}).update(y, {"a": p})
    with pytest.raises(pr.InputError, match="same forecasters"):
        running.update(y, {"b": p})
    assert running.update(y, {"a": p}).n == 30


def test_threads_lose_no_batch():
    y, p, w = cases(20)
    running = pr.Accumulator("brier")
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda k: running.update(y, p, w if k % 7 == 0 else None), range(400)))
    assert running.n == 8000
