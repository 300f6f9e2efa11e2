"""What holds of every model, forecast function and command that reads rows.

A new one joins by adding a ``Job`` below. Each job reads the same made-up table, and its results
are compared by all the numbers in their JSON.
"""

import inspect
import json
import shlex
from collections.abc import Callable
from dataclasses import dataclass

import dask.dataframe as dd
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

import propriety as pr

N = 120
INCIDENTAL = {"iterations", "dropped_by_reason"}


def made_up():
    rng = np.random.default_rng(7)
    truth = rng.uniform(0.1, 0.9, N)
    y = rng.binomial(1, truth)
    dose = rng.uniform(0, 2, N).round(2)
    return pd.DataFrame(
        {
            "y": y,
            "sharp": truth.round(3),
            "noisy": np.clip(truth + rng.normal(0, 0.2, N), 0.02, 0.98).round(3),
            "u": rng.binomial(1, 0.3 + 0.4 * y),
            "v": rng.binomial(1, 0.5, N),
            "kind": rng.choice(["first", "second", "third"], N),
            "dose": dose,
            "count": rng.poisson(1 + dose),
            "caught": 1 + rng.poisson(0.8, N),
            "site": [f"s{i % 12:02}" for i in range(N)],
            "times": rng.integers(1, 4, N),
        }
    )


TABLE = made_up()
TABLE["rest"] = np.where(TABLE["y"] + TABLE["u"], TABLE["v"], 1)  # Puts every row on some list.


@dataclass(frozen=True)
class Job:
    """
    Attributes:
        run: Takes the data, and keywords from ``takes``.
        needs: The columns that it reads. A row is unusable without the first.
        command: The same job on the command line, with ``{}`` for the file.
        takes: Which of ``frequency``, ``weight`` and ``cluster`` it has.
    """

    run: Callable
    needs: str
    command: str = ""
    takes: str = "frequency weight cluster"


def fitting(model, needs, command=""):
    return Job(lambda data, **rows: pr.fit(model, data, **rows), needs, command)


def refitting(function, **fixed):
    return lambda data, **rows: function(pr.models.Ising(["y", "u", "v"]), data, **fixed, **rows)


def calling(function, *given, **fixed):
    return lambda data, **rows: function(*given, data=data, **fixed, **rows)


def pair_statistics(x):
    return {"ones": x.sum(axis=1), "both": x[:, 0] * x[:, 1]}


def pair_weight(theta, x):
    return theta["ones"] * x.sum() + theta["both"] * x[0] * x[1]


CUBE, BOTH = pr.local.Product([(0, 1)] * 3), ["sharp", "noisy"]
FORECASTS = "{} --outcome y --forecast sharp,noisy"
JOBS = {
    "evaluate": Job(
        calling(pr.evaluate, "y", BOTH, by="kind"),
        "y sharp noisy kind",
        f"score {FORECASTS} --by kind",
        "weight",
    ),
    "count forecasts": Job(
        calling(pr.evaluate, "count", "poisson(dose)", "rps"),
        "count dose",
        "score {} --outcome count --forecast poisson(dose) --rule rps",
    ),
    "compare": Job(
        calling(pr.compare, "y", BOTH), "y sharp noisy", f"compare {FORECASTS}", "weight cluster"
    ),
    "rank": Job(
        calling(pr.rank, "y", BOTH, by="kind"),
        "y sharp noisy kind",
        f"rank {FORECASTS} --by kind",
        "weight cluster",
    ),
    "murphy": Job(calling(pr.murphy, "y", "sharp"), "y sharp", takes="weight"),
    "recalibrate": Job(calling(pr.recalibrate, "y", "noisy"), "y noisy", takes="weight"),
    "calibration": Job(
        calling(pr.calibration, "y", BOTH, by="kind"),
        "y sharp noisy kind",
        f"calibration {FORECASTS} --by kind",
    ),
    "trust": Job(calling(pr.trust, "sharp", outcome="y"), "y sharp", takes=""),
    "Ising": fitting(pr.models.Ising(["y", "u", "v"]), "y u v", "fit ising {} --columns y,u,v"),
    "CategoricalNetwork": fitting(
        pr.models.CategoricalNetwork(["y", "kind"]),
        "y kind",
        "fit ising {} --columns y,kind --categorical",
    ),
    "Counts": fitting(
        pr.models.Counts("count ~ dose + kind"),
        "count dose kind",
        "fit counts {} --formula 'count ~ dose + kind'",
    ),
    "OrdinalNetwork": fitting(
        pr.models.OrdinalNetwork(["y", "caught", "kind"], covariates=["dose"], nominal=["kind"]),
        "y caught kind dose",
        "fit ising {} --columns y,caught,kind --ordinal --covariates dose --nominal kind",
    ),
    "compare_networks": Job(
        refitting(pr.models.compare_networks, by="kind", permutations=19),
        "y u v kind",
    ),
    "network_stability": Job(refitting(pr.models.network_stability, subsamples=3), "y u v"),
    "LogLinear": fitting(
        pr.models.LogLinear(pair_statistics, CUBE, columns=["y", "u", "v"]), "y u v"
    ),
    "JaxModel": fitting(
        pr.models.JaxModel(pair_weight, {"ones": 0.0, "both": 0.0}, CUBE, columns=["y", "u", "v"]),
        "y u v",
    ),
    "population_size": Job(
        calling(pr.population_size, count="caught", formula="kind", invalid="drop"),
        "caught kind",
        "population {} --count caught --formula kind --invalid drop",
        "frequency cluster",
    ),
    "population_lists": Job(
        calling(pr.population_size, lists=["y", "u", "rest"], invalid="drop"),
        "y u rest",
        "population {} --lists y,u,rest --invalid drop",
        "frequency cluster",
    ),
}


def each(condition=lambda job: True):
    chosen = {name: job for name, job in JOBS.items() if condition(job)}
    return pytest.mark.parametrize("job", chosen.values(), ids=chosen)


def as_json(result):
    return json.loads(pr.io.to_json(result))


def numbers(node):
    """Every number in a result, sorted, so that the order and names of things do not count."""

    def found(node):
        if isinstance(node, dict):
            node = [item for key, item in node.items() if key not in INCIDENTAL]
        if isinstance(node, list):
            return [number for item in node for number in found(item)]
        return [float(node)] if isinstance(node, int | float) else []

    return sorted(found(node if isinstance(node, dict) else as_json(node)))


def assert_same(a, b):
    assert len(numbers(a)) > 2
    assert numbers(a) == pytest.approx(numbers(b), rel=1e-6, abs=1e-8)


def rows_of(job, *more):
    return TABLE[[*job.needs.split(), *more]]


def with_gaps(job, *more):
    table, first = rows_of(job, *more).copy(), job.needs.split()[0]
    table[first] = table[first].where(np.arange(N) % 17 > 0)
    return table, table[first].isna()


def test_every_model_of_rows_has_joined():
    models = {name: getattr(pr.models, name) for name in pr.models.__all__}
    names = {n for n, m in models.items() if inspect.isclass(m) and issubclass(m, pr.fitting.Model)}
    assert names - set(JOBS) == {"Lattice", "Potts"}  # These are in test_sites.py.


@each(lambda job: "frequency" in job.takes)
def test_frequencies_are_repeated_rows(job):
    table, _ = with_gaps(job, "times")
    repeated = table.loc[table.index.repeat(table["times"])].drop(columns="times")
    assert_same(job.run(table, frequency="times"), job.run(repeated))


@each(lambda job: "weight" in job.takes)
def test_the_scale_of_weights_changes_nothing(job):
    table = rows_of(job, "times")
    scaled = table.assign(times=table["times"] * 1e6)
    assert_same(job.run(table, weight="times"), job.run(scaled, weight="times"))


@each()
@pytest.mark.parametrize("labels", [("AA", "Aa", "aa"), ("1.1", "1.10", "1.100")])
def test_other_labels_in_the_same_order_change_nothing(job, labels):
    rows = {"cluster": "site"} if "cluster" in job.takes else {}
    table = rows_of(job, *rows.values())
    other = table.replace(dict(zip(["first", "second", "third"], labels, strict=True)))
    other = other.replace({f"s{i:02}": f"{i // 2}.1{'0' * (i % 2)}" for i in range(12)})
    if "C(" not in job.command and "--formula" in job.command:
        other["kind"] = other["kind"].astype("category")  # Or else its numbers are a covariate.
    assert_same(job.run(table, **rows), job.run(other, **rows))


@each()
def test_the_order_of_rows_and_columns_changes_nothing(job):
    table = rows_of(job)
    shuffled = table.sample(frac=1, random_state=1)[table.columns[::-1]]
    assert_same(job.run(table), job.run(shuffled))


@each()
def test_dropped_counts_the_observations_left_out(job):
    table, gaps = with_gaps(job)
    result = job.run(table)
    assert result.dropped == as_json(result)["dropped"] == gaps.sum()
    assert_same(as_json(result) | {"dropped": 0}, job.run(table[~gaps]))


@each()
def test_every_kind_of_frame_and_partitioning_agrees(job, tmp_path):
    rows = {"cluster": "site"} if "cluster" in job.takes else {}
    table, _ = with_gaps(job, *rows.values())
    table.to_csv(tmp_path / "rows.csv", index=False)
    table.to_parquet(tmp_path / "rows.parquet")
    ordered = table.sort_values(job.needs.split()[-1], ignore_index=True)
    expected = job.run(table, **rows)
    for data in (
        pr.read_table(tmp_path / "rows.csv"),
        pr.read_table(tmp_path / "rows.parquet"),
        pl.from_pandas(table),
        pa.Table.from_pandas(table),
        dd.from_pandas(ordered, npartitions=4),  # No partition holds every level.
    ):
        assert_same(job.run(data, **rows), expected)


@each()
def test_the_readers_notes_reach_the_result(job, cli, tmp_path):
    path = tmp_path / "rows.csv"
    path.write_text("Results for March\n\n" + with_gaps(job)[0].to_csv(index=False))
    table = pr.read_table(path)
    result = job.run(table)
    assert table.notes
    assert all(result.notes.count(note) == 1 for note in table.notes)
    if job.command:
        status, out, error = cli(*shlex.split(job.command.format(path)), "--json")
        assert status == 0, error
        assert_same(json.loads(out), result)
        assert set(table.notes) <= set(json.loads(out)["notes"])
        assert all(error.count(note) == 1 for note in table.notes)
