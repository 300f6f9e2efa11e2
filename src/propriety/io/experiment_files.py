"""TOML files that describe a prior and the experiments that could revise it."""

import reprlib
from pathlib import Path
from typing import Any

from propriety._core.errors import InputError
from propriety._core.files import PathLike
from propriety.decisions import experiments
from propriety.io import decision_files as toml
from propriety.io.rule_names import read_rule
from propriety.rules import Rule, brier


def _own_rule(document: toml.Section, path: PathLike) -> Rule | None:
    if "rule" not in document:
        return toml.decision(document, path) if toml.has_decision(document) else None
    if toml.has_decision(document):
        raise InputError("Give either rule = or a decision in the file itself, not both.")
    name = toml.text(document, "rule")
    return read_rule(Path(path).parent / name if name.lower().endswith(".toml") else name)


def read_experiments(path: PathLike, rule: str | PathLike | Rule | None = None) -> dict[str, Any]:
    """The arguments of ``pr.decisions.rank_experiments``, from a TOML file.

    Args:
        path: The file, with a ``[prior]`` and an ``[experiment.NAME]`` for each experiment.
        rule: Replaces the file's rule or decision. With neither, the rule is Brier's.
    """
    chosen = None if rule is None else read_rule(rule)
    document = toml.read_toml(path)
    likelihoods, costs = {}, {}
    with toml.within(path):
        if "prior" not in document or "experiment" not in document:
            raise InputError(
                "To value experiments it needs a [prior] with each state's probability, and an "
                "[experiment.NAME] with a line likelihood.STATE = { SIGNAL = 0.8, ... } a state."
            )
        prior = toml.numbers(document["prior"], "prior")
        for name, one in toml.section(document["experiment"], "experiment").items():
            with toml.within(f"Experiment {reprlib.repr(name)}"):
                toml.section(one, "It", ["likelihood", "cost", "repeats"])
                likelihood = toml.rows(one.get("likelihood", {}), "likelihood")
                likelihoods[name] = experiments.Experiment.of(likelihood, one.get("repeats", 1))
                costs[name] = toml.number(one.get("cost", 0), "cost")
        chosen = chosen or _own_rule(document, path)
        if chosen is None and any(costs.values()):
            raise InputError(
                "Costs need a decision in the same units. Add [utility] or [loss], or name a "
                "decision file or a rule with rule = or --rule."
            )
    return {
        "prior": prior,
        "experiments": likelihoods,
        "rule": chosen or brier,
        "costs": costs,
        "event": document.get("event"),
    }
