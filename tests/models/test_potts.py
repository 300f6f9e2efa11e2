import itertools
import json
import multiprocessing
import pickle
import signal
import subprocess
import sys
from collections import Counter
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from scipy import stats

import propriety as pr
from propriety._base.partitions import InMemory
from propriety.data.rows import Weighting
from propriety.models import Alignment, Potts, PottsField

rules = pr.rules


def zero_sum(values, *axes):
    for axis in axes:
        values = values - values.mean(axis, keepdims=True)
    return values


@pytest.fixture(scope="module")
def tiny():
    """A field of 81 sequences, with their probabilities worked out from the definition."""
    rng = np.random.default_rng(0)
    h, j = zero_sum(rng.normal(0, 0.5, (4, 3)), 1), zero_sum(rng.normal(0, 0.6, (6, 3, 3)), 1, 2)
    x = np.array(list(itertools.product(range(3), repeat=4)))
    energy = h[range(4), x].sum(axis=1)
    for block, (a, b) in zip(j, itertools.combinations(range(4), 2), strict=True):
        energy += block[x[:, a], x[:, b]]
    rows = ["".join("ABC"[a] for a in row) for row in x]
    return PottsField.of(h, j, "ABC"), rows, np.exp(energy) / np.exp(energy).sum()


@pytest.fixture(scope="module")
def family():
    """Enough rows for the kernels, with sites 2 and 12 coupled."""
    rng = np.random.default_rng(1)
    letters = rng.choice(list("-ACGU"), (2000, 24), p=[0.05, 0.4, 0.25, 0.2, 0.1])
    letters[:1200, 11] = letters[:1200, 1]
    letters[0], letters[5, 3] = "G", "N"
    return Alignment.of({f"s{k}/5-28": "".join(row) for k, row in enumerate(letters)}, focus="s0")


@pytest.fixture(scope="module")
def fit(family):
    return pr.fit(Potts(), family)


def test_weights_conditionals_and_scores_match_enumeration(tiny):
    field, rows, p = tiny
    assert np.ptp(field.log_weight(rows) - np.log(p)) < 1e-12
    joint = p.reshape(3, 3, 3, 3)
    expected = (joint / joint.sum(axis=1, keepdims=True))[2, :, 0, 1]
    np.testing.assert_allclose(field.conditional("CBAB")[0, 1], expected)
    assert field.site_scores(["CBAB"], rules.log)[0, 1] == pytest.approx(-np.log(expected[1]))
    with pytest.raises(pr.InputError, match="has 4 sites"):
        field.conditional("ABC")


def test_the_sampler_matches_the_exact_distribution(tiny, monkeypatch):
    field, rows, p = tiny
    seen = Counter(field.sample(30_000, burn_in=20, seed=0))
    assert stats.chisquare([seen[row] for row in rows], 30_000 * p).pvalue > 0.01
    first = field.sample(3000, burn_in=2, seed=1)
    monkeypatch.setenv("PROPRIETY_THREADS", "1")
    assert first == field.sample(3000, burn_in=2, seed=1) != field.sample(3000, burn_in=2, seed=2)


@pytest.mark.parametrize(
    "name", ["log", "brier", "spherical", "rps", "boosting", "beta:2,3", "power:0.25"]
)
def test_each_rule_recovers_the_parameters_from_the_exact_distribution(tiny, name):
    field, rows, p = tiny
    data = Alignment.of(rows, alphabet="ABC").weighted(1000 * p)
    found = pr.fit(Potts(0, 0), data, pr.io.read_rule(name))
    np.testing.assert_allclose(found.estimate, field.estimate, atol=1e-4)


@pytest.mark.parametrize("rule", [rules.log, rules.brier, rules.spherical], ids=repr)
@pytest.mark.parametrize("gaps", ["state", "ignore"])
def test_the_kernels_reach_the_minimum_of_the_stated_objective(family, rule, gaps):
    found = pr.fit(Potts(l2_fields=0.5, gaps=gaps), family, rule)
    exact = pr.fit(Potts(l2_fields=0.5, gaps=gaps, tolerance=1e-9), family, rule)
    assert (found.estimate.dtype, exact.estimate.dtype) == (np.float32, np.float64)
    assert found.objective == pytest.approx(exact.objective, rel=3e-6)
    np.testing.assert_allclose(found.pair_scores(), exact.pair_scores(), atol=0.01)
    penalty = 0.5 * (exact.fields**2).sum() + 0.2 * 23 * (exact.couplings**2).sum()
    scores = exact.site_scores(family, rule).sum(axis=1)
    assert exact.objective == pytest.approx(exact.weights @ scores + penalty)
    assert [found.records()[0][key] for key in "ij"] == [6, 16]


def refit(family):
    return pr.fit(Potts(), family).estimate


@pytest.mark.filterwarnings("ignore:.*fork")
def test_one_answer_on_any_threads_at_once_and_after_a_fork(family, fit, monkeypatch):
    with ThreadPoolExecutor(3) as pool:
        found = list(pool.map(refit, [family] * 3))
    with multiprocessing.get_context("fork").Pool(1) as pool:
        found.append(pool.apply_async(refit, [family]).get(60))
    for threads in "13":
        monkeypatch.setenv("PROPRIETY_THREADS", threads)
        found.append(refit(family))
    for estimate in found:
        np.testing.assert_array_equal(estimate, fit.estimate)


def test_partitions_give_the_same_fit(family, fit):
    import dask
    import dask.array
    import dask.bag

    rows = family.sequences
    with dask.config.set(scheduler="synchronous"):
        for data in (
            family.on_workers(3),
            InMemory([rows[:7], [], rows[7:]]),
            dask.bag.from_sequence(rows, npartitions=2),
            dask.array.from_array(np.array([list(row) for row in rows]), (900, 10)),
        ):
            found = pr.fit(Potts(), data)
            assert found.n_effective == fit.n_effective
            assert found.objective == pytest.approx(fit.objective, rel=2e-6)


def test_sequence_weights_frequencies_and_unknown_letters():
    rows = ["ACGUA", "ACGUC", "ACGCC", "UUUUG", "UUUNG"]
    kept, dropped = pr.fit(Potts(), rows), pr.fit(Potts(unknown="drop"), rows)
    np.testing.assert_allclose(kept.weights, [1 / 2, 1 / 3, 1 / 2, 1 / 2, 1 / 2])
    np.testing.assert_allclose(dropped.weights, [1 / 2, 1 / 3, 1 / 2, 1, 0])
    assert (kept.n, kept.dropped, dropped.n, dropped.dropped) == (5, 0, 4, 1)
    assert "(N)" in kept.notes[0]
    assert pr.fit(Potts(identity=None), rows).n_effective == 5
    for one, other in [
        (
            pr.fit(Potts(), rows, frequency=[3, 1, 1, 1, 0]),
            pr.fit(Potts(), rows[:1] * 2 + rows[:4]),
        ),
        (pr.fit(Potts(), rows, weight=7 * dropped.weights), dropped),
        (pr.fit(Potts(), Alignment.of(rows).weighted(kept.weights)), kept),
    ]:
        np.testing.assert_allclose(one.estimate, other.estimate, atol=1e-6)


def test_effects_are_changes_in_log_weight(fit):
    every = fit.mutation_effects()
    assert len(every.mutants) == 24 * 3
    listed = fit.mutation_effects(["G6A", "g16c, G6C,G5-", "G7G"])
    rows = ["GA" + "G" * 22, "-C" + "G" * 9 + "C" + "G" * 12, "G" * 24]
    expected = fit.log_weight(rows) - fit.log_weight(fit.reference)
    np.testing.assert_allclose(listed.effects, expected, atol=1e-5)
    assert every.effects[every.mutants.index("G6A")] == listed.effects[0]
    for bad, message in {
        "A6C": "has G at position 6",
        "G4A": "not in the model",
        "G6Z": "not one of",
        "G6A,G6C": "twice",
        "6A": "Write a mutant",
    }.items():
        with pytest.raises(pr.InputError, match=message):
            fit.mutation_effects(bad)


def test_new_rows_may_use_t_and_have_no_score_with_an_unknown_letter():
    found = pr.fit(Potts(gaps="ignore"), ["ACGU", "AC-U", "GCGU"])
    u, t, gapped, unknown = found.score(["ACGU", "ACGT", "AC-U", "ACNU"])
    assert u == t != gapped > 0
    assert np.isnan(unknown)


def test_scores_too_small_for_single_precision_are_fitted_in_double():
    found = pr.fit(Potts(identity=None), ["AAAAAA"] * 50_000)
    exact = pr.fit(Potts(identity=None), {"row": ["AAAAAA"], "n": [50_000]}, frequency="n")
    assert found.estimate.dtype == np.float64
    assert found.objective == pytest.approx(exact.objective, rel=1e-5)


def test_parameters_have_names(fit):
    place = 24 * 5 + (23 + 9) * 25 + 1 * 5 + 2
    assert (fit.names[1], fit.names[place], fit.names[-1]) == ("A5", "A6:C16", "U27:U28")
    assert fit.estimate[place] == fit.layout.square(fit.couplings)[11, 2, 1, 1]


def test_estimates_that_do_not_exist_and_bad_settings(family):
    with pytest.raises(pr.EstimateError, match="-1 never occurs"):
        pr.fit(Potts(l2_fields=0), ["ACGU", "GCGU"])
    with pytest.raises(pr.EstimateError):
        pr.fit(Potts(l2_couplings=0), ["00", "01", "11"])
    with pytest.raises(pr.EstimateError, match="in 2 iterations"):
        pr.fit(Potts(max_iterations=2), family)
    with pytest.raises(pr.InputError, match="derivative"):
        pr.fit(Potts(), family, rules.threshold(0.5))
    for bad in ({"l2_fields": -1}, {"l2_couplings": np.nan}, {"identity": 80}, {"gaps": "drop"}):
        with pytest.raises(pr.InputError, match=next(iter(bad))):
            Potts(**bad)


def test_cliques_and_variance_are_honoured_or_refused():
    rows = ["ACGU", "AC-U", "GCGU"]
    found = pr.fit(Potts(), rows, cliques="sites", variance="sandwich")
    assert (found.se, found.objective) == (None, pr.fit(Potts(), rows).objective)
    assert "no standard errors" in found.notes[-1]
    with pytest.raises(pr.InputError, match="single sites"):
        pr.fit(Potts(), rows, cliques="pairs")
    with pytest.raises(pr.InputError, match="has none"):
        pr.fit(Potts(), rows, cluster=[0, 0, 1])


def test_the_problem_is_at_its_minimum_on_the_general_path():
    rows = ["ACGUA", "ACGUC", "ACGCC", "UUUUG", "UUUNG"]
    found, problem = pr.fit(Potts(), rows), Potts().problem(rows, rules.log, Weighting())
    here = problem.penalised(found.estimate, 2)
    assert here.score == pytest.approx(found.objective)
    assert here.gradient @ np.linalg.solve(here.hessian, here.gradient) < 1e-9


def test_a_small_model_is_tested_without_its_penalty(tiny):
    _, rows, p = tiny
    planted = p * np.exp([1.5 * (row[:3] == "AAA") for row in rows])
    model, rng = Potts(identity=0.75), np.random.default_rng(0)
    right, wrong = (
        pr.fit(
            model,
            Alignment.of(rows, alphabet="ABC"),
            frequency=rng.multinomial(20_000, x / x.sum()),
        ).check()
        for x in (p, planted)
    )
    assert (right.adequate, wrong.adequate) == (True, False)
    assert "no penalty" in right.notes[0]


def test_a_large_model_is_described_on_rows_held_out():
    # Noise, fitted with little penalty: its own rows would be predicted almost perfectly.
    rows = np.random.default_rng(0).choice(list("ACGU"), (200, 30))
    found = pr.fit(Potts(l2_couplings=0.05), rows)
    check = found.check()
    assert (check.adequate, check.obstacle) == (None, "penalised")
    assert "two rules" in check.text()
    *_, fitted, observed, _ = check.bins[-1].values()
    assert fitted > 0.9
    assert observed == pytest.approx(0.25, abs=0.07)
    with pytest.raises(pr.InputError, match="these differ"):
        found.check(rows[1:])


def test_a_model_too_large_for_memory_is_refused(monkeypatch):
    import psutil

    memory = psutil.virtual_memory()._replace(available=32e9)
    monkeypatch.setattr(psutil, "virtual_memory", lambda: memory)
    with pytest.raises(pr.InputError, match=r"2,800 sites and 21 states would need about 43\."):
        pr.fit(Potts(estimator="joint"), ["MKLE" * 700] * 3)


def test_fits_are_saved_and_pickled(fit, tmp_path):
    pr.save(fit, tmp_path / "fit")
    for back in (pr.load(tmp_path / "fit"), pickle.loads(pickle.dumps(fit))):
        assert back.text() == fit.text()
        np.testing.assert_array_equal(back.estimate, fit.estimate)


def test_the_model_file_has_plmc_s_layout(tmp_path):
    rows = Alignment.of(["AC", "AC", "NC", "G-", "GU"]).weighted([0.5, 0.5, 1, 1, 1])
    found = pr.fit(Potts(gaps="ignore", unknown="drop"), rows)
    pr.io.write_plmc_model(found, path := tmp_path / "m.model")
    kinds = "5i4,5f4,S4,5f4,S2,2i4,(2,4)f4,(2,4)f4,(4,4)f4,(4,4)f4"
    (parts,) = np.frombuffer(path.read_bytes(), kinds)
    counts, settings, alphabet, neighbours, focus, positions, f, h, pairs, j = parts
    assert (counts[:4].tolist(), alphabet, focus) == ([2, 4, 4, 1], b"ACGU", b"AC")
    assert (neighbours.tolist(), positions.tolist()) == ([2, 2, 0, 1, 1], [1, 2])
    np.testing.assert_allclose(settings, [0.2, 0.01, 0.2, 0, 3])
    np.testing.assert_allclose(f, [[1 / 3, 0, 2 / 3, 0], [0, 0.5, 0, 0.5]])
    assert pairs[0, 1] == pairs[2, 3] == 0.5
    np.testing.assert_allclose(np.append(h, j), found.estimate, atol=1e-6)


def test_the_commands(cli, family, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    pr.io.write_fasta(dict(zip(family.names, family.sequences, strict=True)), "a.fa")
    outputs = "--couplings c --plmc-model m --save s --save-weights w --report r.html"
    status, out, _ = cli("fit", "potts", "a.fa", "--focus", "s0", "--json", *outputs.split())
    shown = json.loads(out)
    assert (status, shown["n"], shown["sites"], shown["converged"]) == (0, 2000, 24, True)
    lines = (tmp_path / "c").read_text().splitlines()
    assert len(lines) == 276
    assert lines[32] == f"6 G 16 G 0 {shown['top_pairs'][0]['score']:f}"
    assert (tmp_path / "r.html").read_text().count("<img") == 3
    again = json.loads(cli("fit", "potts", "a.fa", "--weights", "w", "--json")[1])
    assert again["objective"] == shown["objective"]

    expected = pr.load("s").mutation_effects("G6A,G16A").records()
    for model, text in {"m": "G6A,G16A\n", "s": 'mutant,dms\n"G6A,G16A",1\n'}.items():
        (tmp_path / "list").write_text(text)
        found = json.loads(cli("mutations", model, "--list", "list", "--json")[1])
        assert found["effects"] == [expected[0] | ({"dms": 1} if model == "s" else {})]
    assert "72 single substitutions" in cli("mutations", "m")[1]
    for name in "ms":
        (tmp_path / name).write_bytes((tmp_path / name).read_bytes()[:-5])
    for name, message in {"m": "cut short", "s": "cut short", "a.fa": "not a Potts model"}.items():
        status, _, err = cli("mutations", name)
        assert status == 2
        assert message in err


def test_an_interrupt_leaves_the_old_output(tmp_path):
    (tmp_path / "a").write_text("ACGU\nAC-U\nGCGU\n")
    (tmp_path / "c").write_text("old")
    script = (
        "import os; from propriety.models.fields.potts.scoring import Dense;"
        f"Dense.total = lambda *args: os.kill(os.getpid(), {signal.SIGINT:d});"
        "import signal; signal.signal(signal.SIGINT, signal.default_int_handler);"
        "from propriety.cli.app import main; main('fit potts a --couplings c'.split())"
    )
    done = subprocess.run([sys.executable, "-c", script], cwd=tmp_path, capture_output=True)
    assert (done.returncode, (tmp_path / "c").read_text()) == (130, "old")
    assert b"Traceback" not in done.stderr


def contacts(found, path):
    """How many of the top L pairs are under 8 Å apart, of those 6 or more residues apart."""
    table = np.loadtxt(path, delimiter=",", skiprows=1, usecols=(4, 5, 6))
    first = table[0, 0]
    near = {(i - first + 1, j - first + 1) for i, j, distance in table if distance < 8}
    return sum((x["i"], x["j"]) in near for x in found.ranked_pairs(6, found.layout.sites))


@pytest.mark.parametrize(("gaps", "plmc"), [("state", 110), ("ignore", 113)])
def test_dhfr(data, gaps, plmc):
    rows = pr.read_alignment(data / "fields/DHFR.a2m", focus="DYR_ECOLI")
    found = pr.fit(Potts(0.01, 16, gaps, "drop"), rows)
    assert (found.n, found.dropped, found.layout.sites) == (3616, 13, 159)
    assert found.n_effective == pytest.approx(1568.1043, abs=1e-3)
    assert abs(contacts(found, data / "fields/DHFR_distances.csv") - plmc) <= 3
    if gaps == "state":
        assert 169_020 < found.objective < 169_020.6 * 1.001


def test_the_purine_riboswitch(data):
    rows = pr.read_alignment(data / "fields/RF00167.fasta")
    found = pr.fit(Potts(0.01, 14, unknown="drop"), rows)
    assert (found.n, round(found.n_effective, 1)) == (2702, 457.9)
    assert abs(contacts(found, data / "fields/RF00167_distances.csv") - 47) <= 3


@pytest.mark.parametrize("rest", ["", "GGU", "GGUC"])
def test_a_rare_letter_is_unlikely_by_default_however_short_the_rows(rest):
    rows = ["A" + rest] * 99 + ["C" + rest]
    found = pr.fit(Potts(), rows)
    assert found.mutation_effects("A1C").effects[0] < -2
    assert any("too short" in note for note in found.notes) == (len(rest) < 4)
    assert pr.fit(Potts(identity=1), rows).n_effective == pytest.approx(2)


def test_a_scan_may_hold_the_wild_type_and_mutants_outside_the_model():
    found = pr.fit(Potts(), ["ACGU", "AC-U", "GCGU"])
    scan = found.mutation_effects(["WT", "A1U", "A1T", "A1*", "A1G,G9A"])
    change = found.log_weight("UCGU")[0] - found.log_weight("ACGU")[0]
    np.testing.assert_allclose(scan.effects, [0, change, change, np.nan, np.nan])
    assert "2 mutants" in scan.notes[0]
    with pytest.raises(pr.InputError, match="has A at position 1"):
        found.mutation_effects(["A1U", "C1U"])
