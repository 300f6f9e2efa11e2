"""TOML files that describe a prior and the experiments that could revise it."""

import reprlib
from pathlib import Path
from typing import Any

from propriety._base.errors import InputError
from propriety._base.files import PathLike
from propriety._base.progress import announce
from propriety.data.levels import truth
from propriety.decisions.value import experiments
from propriety.io import decision_files as toml
from propriety.io.decision_files import read_rule
from propriety.rules import Rule, brier
from propriety.rules.naming import Named


def _with_event(document: toml.Section) -> toml.Section:
    """A table's values do not depend on which outcome is the event, so the first will do."""
    for form in {"loss", "utility"} & set(document):
        outcomes = list(next(iter(toml.rows(document[form], form).values()), ()))
        if len(outcomes) == 2 and set(map(truth, outcomes)) != {0, 1}:
            return {"event": outcomes[0]} | document
    return document


def _own_rule(document: toml.Section, path: PathLike) -> Rule | None:
    if "rule" not in document:
        return toml.decision(_with_event(document), path) if toml.has_decision(document) else None
    if toml.has_decision(document):
        raise InputError("Give either rule = or a decision in the file itself, not both.")
    name = toml.text(document, "rule")
    return read_rule(Path(path).parent / name if name.lower().endswith(".toml") else name)


def _other_units(document: toml.Section, rule: str | PathLike | Rule | None) -> bool:
    """Whether a rule from the catalogue, which has its own scale, replaces the file's."""
    if not isinstance(rule, str) or isinstance(read_rule(rule), Named):
        return False
    return toml.has_decision(document) or str(document.get("rule", rule)).lower() != rule.lower()


def read_experiments(path: PathLike, rule: str | PathLike | Rule | None = None) -> dict[str, Any]:
    """The arguments of ``pr.decisions.rank_experiments``, from a TOML file.

    Args:
        path: The file, with a ``[prior]`` and an ``[experiment.NAME]`` for each experiment.
        rule: Replaces the file's rule or decision. With neither, the rule is Brier's. A name such
            as ``"log"`` that replaces another rule leaves out the costs, which are in other units.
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
        if any(costs.values()) and _other_units(document, rule):
            announce(f"Note: Costs are left out: they are in the units of the rule in {path}.")
            costs = {}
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
