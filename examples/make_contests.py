"""Write made-up forecasting contests into the current folder, for the manual's pages on ranking.

contest.csv has a column a forecaster, answers.csv and questions.csv are a tournament's exports, and
hub/ is a forecast hub in the hubverse layout.
"""

import datetime as dt
import itertools
import json
from pathlib import Path

import numpy as np
import polars as pl
from scipy.special import expit, ndtr, softmax

CHANGES = ["decrease", "stable", "increase"]


def contest(rng, folder):
    """Five forecasters, of whom Eve answers only when the outcome is nearly sure."""
    odds = rng.normal(0, 2, 400)
    table = {
        "topic": rng.choice(["sport", "weather"], 400),
        "happened": rng.binomial(1, expit(odds)),
    }
    for name, error in {"Ada": 0.3, "Ben": 0.5, "Cy": 1.2, "Dee": 2.0, "Eve": 1.5}.items():
        answered = np.abs(odds) > 2.5 if name == "Eve" else rng.random(400) < 0.85
        said = expit(odds + error * rng.standard_normal(400)).round(3)
        table[name] = np.where(answered, said, np.nan)
    pl.DataFrame(table, nan_to_null=True).write_csv(folder / "contest.csv")


def tournament(rng, folder):
    """Questions with two to four options, and forecasters who update as the close draws near."""
    answers, questions = [], []
    for number in range(1, 121):
        options = [f"{number}{letter}" for letter in "abcd"[: rng.integers(2, 5)]]
        opened = dt.date(2025, 1, 1) + dt.timedelta(2 * number)
        strength = rng.normal(0, 1.5, len(options))
        winner = rng.choice(options, p=softmax(strength)) if number <= 115 else None
        questions.append((number, opened + dt.timedelta(30), winner))
        for user, error in {"ana": 0.3, "bo": 0.6, "chen": 1.5, "dara": 2.5, "eli": 3.0}.items():
            for day in np.sort(rng.choice(30, rng.integers(4), replace=False)).tolist():
                said = softmax(
                    strength + error * (1 - day / 60) * rng.standard_normal(len(options))
                )
                date = opened + dt.timedelta(day)
                answers += [
                    (user, number, date, *x) for x in zip(options, said.round(3), strict=True)
                ]
    for name, rows, columns in (
        ("answers", answers, ["user", "question", "date", "option", "probability"]),
        ("questions", questions, ["question", "closes", "winner"]),
    ):
        pl.DataFrame(rows, columns, orient="row").write_csv(folder / f"{name}.csv")


def hub(rng, folder):
    """Four models over 30 weeks. One stops before another starts, and the last week is not in."""
    weeks = [dt.date(2025, 10, 4) + dt.timedelta(7 * week) for week in range(30)]
    places = ["01", "06", "36", "US"]
    trend = {key: rng.normal() for key in itertools.product(weeks, places)}
    ids = {"reference_date": weeks, "horizon": [0, 1], "location": places, "target_end_date": weeks}
    outputs = {
        "change": {"pmf": {"output_type_id": {"required": CHANGES}}},
        "admissions": {"sample": {}, "quantile": {}},
    }
    tasks = [
        {
            "task_ids": {name: {"optional": x} for name, x in (ids | {"target": [target]}).items()},
            "output_type": output,
            "target_metadata": [
                {"target_id": target, "target_keys": {"target": target}, "target_type": kind}
            ],
        }
        for (target, output), kind in zip(outputs.items(), ["ordinal", "discrete"], strict=True)
    ]
    config = {"rounds": [{"round_id": "reference_date", "model_tasks": tasks}]}
    for part in "hub-config", "target-data":
        (folder / part).mkdir(parents=True, exist_ok=True)
    (folder / "hub-config/tasks.json").write_text(json.dumps(config, default=str))

    oracle, kinds = [], ["target", "output_type", "output_type_id"]
    for key in itertools.product(weeks[:-1], places):
        change = CHANGES[np.digitize(trend[key] + 0.5 * rng.normal(), [-0.5, 0.5])]
        oracle += [(*key, "change", "pmf", one, int(one == change)) for one in CHANGES]
        oracle.append(
            (*key, "admissions", "sample", None, rng.poisson(20 * np.exp(trend[key] / 3)))
        )
    columns = ["target_end_date", "location", *kinds, "oracle_value"]
    pl.DataFrame(oracle, columns, orient="row").write_csv(folder / "target-data/oracle-output.csv")

    models = {"hub-ensemble": (0.2, 0, 29), "lab-arima": (0.9, 0, 29)}
    models |= {"uni-early": (0.6, 0, 12), "uni-late": (0.3, 15, 29)}
    for model, (error, start, stop) in models.items():
        (own := folder / "model-output" / model).mkdir(parents=True, exist_ok=True)
        for week in range(start, stop):
            rows = []
            for horizon, place in itertools.product([0, 1], places):
                task = weeks[week], horizon, place, weeks[week + horizon]
                guess = trend[task[3], place] + error * (1 + horizon / 2) * rng.normal()
                chances = np.diff(ndtr((np.array([-np.inf, -0.5, 0.5, np.inf]) - guess) / 0.6))
                rows += [(*task, "change", "pmf", *x) for x in zip(CHANGES, chances, strict=True)]
                draws = rng.poisson(20 * np.exp(guess / 3), 10).astype(float)
                rows += [(*task, "admissions", "sample", f"s{k}", x) for k, x in enumerate(draws)]
                rows.append((*task, "admissions", "quantile", "0.5", np.median(draws)))
            frame = pl.DataFrame(rows, [*ids, *kinds, "value"], orient="row")
            if model == "uni-late":
                frame.write_parquet(own / f"{weeks[week]}-{model}.parquet")
            else:
                frame.write_csv(own / f"{weeks[week]}-{model}.csv")


if __name__ == "__main__":
    contest(np.random.default_rng(0), Path())
    tournament(np.random.default_rng(0), Path())
    hub(np.random.default_rng(0), Path("hub"))
