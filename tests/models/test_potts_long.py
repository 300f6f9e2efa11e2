"""Long alignments: memory, blocks of sites, and checkpoints."""

import tracemalloc

import numpy as np
import pytest
from scipy import optimize, special

import propriety as pr
from propriety.fitting.solvers.lbfgs import lbfgs
from propriety.models import Alignment, Potts
from propriety.models.fields.potts import blocks, checkpoint, problem


def family(rows, sites, letters="ACDEFGHIKLMNPQRSTVWY"):
    codes = np.random.default_rng(0).integers(len(letters), size=(rows, sites))
    codes[: rows // 2, -1] = codes[: rows // 2, 0]
    return Alignment.of(np.array(list(letters))[codes], alphabet=letters)


@pytest.mark.parametrize("gaps", ["state", "ignore"])
def test_blocks_are_averaged_regressions(gaps):
    rows = family(200, 4, "-ACG")
    fit = pr.fit(Potts(0.5, 3, gaps, identity=None, tolerance=1e-7, estimator="blocks"), rows)
    q = fit.layout.q
    x = np.eye(q + 1, q)[rows.codes(fit.alphabet)]
    couplings, means, total = np.zeros((4, 4, q, q)), [], 0
    for i in range(4):
        others = np.delete(x, i, axis=1).reshape(200, -1)

        def objective(theta, others=others, i=i):
            h, w = theta[:q], theta[q:].reshape(-1, q)
            scores = -x[:, i] * special.log_softmax(h + others @ w, axis=1)
            return scores.sum() + 0.5 * h @ h + 1.5 * (w**2).sum()

        found = optimize.minimize(objective, np.zeros(q + 3 * q * q))
        w, total = found.x[q:].reshape(-1, q), total + found.fun
        couplings[i, np.arange(4) != i] = w.reshape(3, q, q).transpose(0, 2, 1)
        means.append(found.x[:q] + others.mean(axis=0) @ w)
    averaged = (couplings + couplings.transpose(1, 0, 3, 2)) / 2
    assert fit.objective == pytest.approx(total, rel=1e-6)
    np.testing.assert_allclose(fit.couplings, averaged[np.triu_indices(4, 1)], atol=3e-3)
    fields = means - np.einsum("ijab,jb->ia", averaged, x.mean(axis=0))
    np.testing.assert_allclose(fit.fields, fields, atol=3e-3)
    assert fit.to_dict()["estimator"] == "blocks"
    assert "different estimator" in fit.text()


def test_blocks_are_the_same_on_any_threads_in_a_mapped_file_and_on_dask(monkeypatch, tmp_path):
    from distributed import Client

    rows, model = family(60, 8), Potts(estimator="blocks", checkpoint=tmp_path)
    monkeypatch.setenv("PROPRIETY_THREADS", "1")
    expected = pr.fit(model, rows).estimate
    with Client(
        n_workers=2, processes=False, protocol="tcp", host="127.0.0.1", dashboard_address=None
    ):
        np.testing.assert_array_equal(pr.fit(model, rows.on_workers(2)).estimate, expected)
    monkeypatch.setenv("PROPRIETY_THREADS", "3")
    monkeypatch.setattr(blocks, "_fits_in_memory", lambda *_: False)
    np.testing.assert_array_equal(pr.fit(model, rows).estimate, expected)
    assert not list(tmp_path.iterdir())


def test_the_default_turns_to_blocks_and_says_so_first(monkeypatch, caplog):
    rows = family(5, 320)
    for free, in_blocks in ((4e9, False), (3e8, True)):
        monkeypatch.setattr(problem, "free_memory", lambda free=free: free)
        assert Potts().problem(rows, pr.rules.log, problem.Weighting()).in_blocks == in_blocks
        assert ("solved apart" in caplog.text) == in_blocks
    monkeypatch.setattr(problem.PottsProblem, "solve", lambda _: 1 / 0)
    with pytest.raises(ZeroDivisionError):
        pr.fit(Potts(), rows)
    assert "20,422,400 parameters" in caplog.text
    with pytest.raises(pr.InputError, match="penalties above 0"):
        pr.fit(Potts(0, estimator="blocks"), rows)


def test_the_joint_fit_takes_at_most_30_bytes_a_parameter(monkeypatch):
    monkeypatch.setenv("PROPRIETY_THREADS", "1")
    rows = family(64, 140)
    pr.fit(Potts(), family(64, 20))  # Loads the kernels.
    tracemalloc.start()
    try:
        size = len(pr.fit(Potts(), rows).estimate)
        assert tracemalloc.get_traced_memory()[1] < 30 * size
    finally:
        tracemalloc.stop()


def test_a_compact_history_reaches_the_minimum():
    curvature = np.geomspace(1, 100, 40_000).astype(np.float32)

    def bowl(theta, gradient):
        gradient[:] = curvature * (theta - 1)
        return 1 + float(gradient.astype(float) @ (theta - 1)) / 2

    found = lbfgs(bowl, np.zeros_like(curvature), tolerance=1e-5, memory=3, compact=True)
    np.testing.assert_allclose(found.estimate, 1, atol=1e-3)


@pytest.mark.parametrize("estimator", ["joint", "blocks"])
def test_only_the_same_fit_resumes(estimator, monkeypatch, tmp_path, caplog):
    monkeypatch.setenv("PROPRIETY_THREADS", "1")
    rows, folder, keep = family(40, 27), tmp_path / "states", checkpoint.Checkpoint.keep
    settings = {"estimator": estimator, "checkpoint": folder, "tolerance": 1e-4}
    expected = pr.fit(Potts(**settings), rows)
    assert not folder.exists()

    def interrupted():
        def stop(*given):
            keep(*given)
            raise KeyboardInterrupt

        with monkeypatch.context() as patch:
            patch.setattr(checkpoint.Checkpoint, "keep", stop)
            with pytest.raises(KeyboardInterrupt):
                pr.fit(Potts(**settings), rows)
        caplog.clear()
        return next(folder.glob("*/state"))

    interrupted()
    pr.fit(Potts(0.02, **settings), rows)
    pr.fit(Potts(**settings), rows.weighted(np.full(40, 0.9)))
    pr.fit(
        Potts(**settings), Alignment.of(rows.letters.view("S1")[:, ::-1], alphabet=rows.alphabet)
    )
    pr.fit(Potts(**settings), rows, 1.0001 * pr.rules.log)
    assert "Resuming" not in caplog.text
    np.testing.assert_array_equal(pr.fit(Potts(**settings), rows).estimate, expected.estimate)
    assert "Resuming" in caplog.text
    assert not list(folder.iterdir())

    state = interrupted()
    state.write_bytes(state.read_bytes()[:-4] + b"oops")
    np.testing.assert_array_equal(pr.fit(Potts(**settings), rows).estimate, expected.estimate)
    assert "Resuming" not in caplog.text


def test_dhfr_in_blocks(data):
    rows = pr.read_alignment(data / "fields/DHFR.a2m", focus="DYR_ECOLI")
    fit = pr.fit(Potts(estimator="blocks"), rows)
    top = fit.with_distances(pr.io.read_distances(data / "fields/DHFR_distances.csv")).precision()[
        2
    ]
    assert top["pairs"] == 159
    assert top["contacts"] >= 107
