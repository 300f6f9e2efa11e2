"""TOML files that describe decisions, and the experiments that could inform them."""

import contextlib
import difflib
import io
import math
import os
import re
import reprlib
import tomllib
from collections.abc import Collection, Iterator
from pathlib import Path
from typing import Any, TypeAlias

from propriety import rules
from propriety._base.errors import InputError, listing
from propriety._base.files import PathLike, os_errors
from propriety.data.read.encoding import decode
from propriety.rules import Rule, inputs, naming
from propriety.rules.spelling import as_rule, names_a_rule, read_number

Section: TypeAlias = dict[str, Any]

_MOST_BYTES = 2**20
_MOST_PROBLEMS = 1000
_FORMS = ("utility", "loss", "threshold")
_PROBLEM_KEYS = (*_FORMS, "stakes", "name", "probability")
_FILE_KEYS = (*_FORMS, "stakes", "name", "units", "event", "problem", "rule", "prior", "experiment")
# The TOML parser takes time and memory that grow with the square of a dotted key's length.
_LONG_KEY = re.compile(r"""(?:\.[ \t]*+(?:[\w-]++|"(?:[^"\\\n]|\\.)*+"|'[^'\n]*+')[ \t]*+){17}""")
# Python will not print such a number, not even in an error message.
_LONG_NUMBER = re.compile(r"\b0[xob]\w{300}")


@contextlib.contextmanager
def within(place: object) -> Iterator[None]:
    """Say where in a file an error arose."""
    try:
        yield
    except InputError as error:
        raise InputError(f"{place}: {error}") from None


def read_toml(path: PathLike) -> Section:
    """A decision file's contents, with its top-level keys checked."""
    if "\0" in str(path):
        raise InputError(f"Cannot read {str(path)!r}: no file can have that name.")
    with os_errors("read", path), open(path, "rb") as file:
        raw = file.read(_MOST_BYTES + 1)
    with within(path):
        if len(raw) > _MOST_BYTES:
            raise InputError("A decision file may be at most 1 MB. Build larger tables in Python.")
        try:
            source = decode(io.BytesIO(raw), None).read().removeprefix("\ufeff")
        except UnicodeError:
            raise InputError("This is not text. Save the file as UTF-8.") from None
        if _LONG_KEY.search(source) or _LONG_NUMBER.search(source):
            raise InputError("It has a key with over 16 dots, or a number of over 300 digits.")
        try:
            document = tomllib.loads(source)
        except RecursionError:
            raise InputError("Its tables or lists are nested too deeply.") from None
        except ValueError as error:
            raise InputError(
                f"This is not valid TOML: {error}. Text, and names with spaces, go in straight "
                "quotes; numbers are written as 0.25 or 1500."
            ) from None
        return section(document, "The file", _FILE_KEYS)


def section(value: Any, what: str, keys: Collection[str] | None = None) -> Section:
    """A TOML table, with no keys but these if they are given."""
    if not isinstance(value, dict):
        raise InputError(f"{what} must be a table of name = value, not {reprlib.repr(value)}.")
    for key in value:
        if keys is not None and key not in keys:
            close = difflib.get_close_matches(key[:40].lower(), keys, n=1)
            hint = f" Did you mean {close[0]}?" if close else ""
            raise InputError(
                f"{what} has an unknown key {reprlib.repr(key)}.{hint} It takes "
                f"{listing(keys, 12)}."
            )
    return value


def number(value: Any, what: str) -> float:
    """A finite TOML number, or in quotes a number, a fraction or a percentage."""
    with contextlib.suppress(ValueError, ArithmeticError):
        found = math.nan
        if isinstance(value, str):
            found = read_number(value)
        elif isinstance(value, int | float) and not isinstance(value, bool):
            found = float(value)
        if math.isfinite(found):
            return found
    raise InputError(
        f'{what} must be a finite number, such as 1500, "2/3" or "5%", not {reprlib.repr(value)}.'
    )


def text(owner: Section, key: str, default: str = "") -> str:
    """The text under a key."""
    value = owner.get(key, default)
    if not isinstance(value, str):
        raise InputError(f"{key} must be text in quotes, not {reprlib.repr(value)}.")
    return value


def numbers(value: Any, what: str) -> dict[str, float]:
    """A table of numbers by name."""
    return {key: number(x, f"{what}.{key}") for key, x in section(value, what).items()}


def rows(value: Any, what: str) -> dict[str, dict[str, float]]:
    """A table of rows, each of which holds numbers by name."""
    table = section(value, what)
    for key, row in table.items():
        if not isinstance(row, dict):
            raise InputError(
                f"Each row of {what} must give its numbers by name, as in {{ rain = 1, dry = 0 }}, "
                f"but {key!r} is {reprlib.repr(row)}. Settings such as event = go above the first "
                "[heading]."
            )
    return {key: numbers(row, f"{what}.{key}") for key, row in table.items()}


def _two(value: Any, what: str) -> list[float]:
    if not isinstance(value, list) or len(value) != 2:
        raise InputError(f"{what} must be a list of two numbers, not {reprlib.repr(value)}.")
    return [number(x, what) for x in value]


def _threshold(value: Any) -> Rule:
    """The rule of stakes 1 for a threshold, or for a distribution of thresholds."""
    if isinstance(value, list):
        return rules.between(*_two(value, "A range of thresholds"))
    if not isinstance(value, dict):
        return rules.threshold(number(value, "threshold"))
    shapes = _two(section(value, "threshold", ["beta"]).get("beta"), "threshold.beta")
    a, b = inputs.positive(shapes, "threshold.beta").tolist()
    rule = rules.beta(a, b)
    return rule * math.exp(math.lgamma(a + b) - math.lgamma(a) - math.lgamma(b))


def _problem(problem: Section, event: Any) -> Rule:
    forms = [form for form in _FORMS if form in problem]
    if len(forms) != 1:
        raise InputError(
            "A decision needs one of [utility], [loss] or threshold =, but this has "
            f"{listing(forms) or 'none'}."
        )
    if forms == ["threshold"]:
        stakes = inputs.positive(number(problem.get("stakes", 1), "stakes"), "stakes")
        return float(stakes) * _threshold(problem["threshold"])
    if "stakes" in problem:
        raise InputError("stakes goes with threshold. A table holds its stakes already.")
    table = rows(problem[forms[0]], forms[0])
    if len(table) < 2:
        raise InputError(f"A decision needs two or more actions, but {forms[0]} has {len(table)}.")
    if forms == ["loss"]:
        return rules.from_decision(loss=table, event=event)
    return rules.from_decision(utility=table, event=event)


def _mixture(problems: Any, event: Any) -> Rule:
    if not isinstance(problems, list) or not 1 <= len(problems) <= _MOST_PROBLEMS:
        raise InputError(f"Give 1 to {_MOST_PROBLEMS:,} problems, each under its own [[problem]].")
    parts, chances = [], []
    for place, problem in enumerate(problems, 1):
        with within(f"Problem {place}"):
            section(problem, "It", _PROBLEM_KEYS)
            if "probability" not in problem:
                raise InputError("It needs the chance of facing it, as in probability = 0.5.")
            chances.append(number(problem["probability"], "probability"))
            title = text(problem, "name") or f"problem {place}"
            parts.append(naming.named(_problem(problem, event), title))
    return rules.from_problems(parts, chances)


def has_decision(document: Section) -> bool:
    """Whether a file describes a decision of its own."""
    return any(key in document for key in (*_FORMS, "stakes", "problem"))


def decision(document: Section, path: PathLike) -> Rule:
    """The rule of the decision or decisions in a file's contents."""
    event = document.get("event")
    if not isinstance(event, str | int | None):
        raise InputError(f"event must be the name of an outcome, not {reprlib.repr(event)}.")
    if "problem" not in document:
        rule = _problem(document, event)
    elif beside := [key for key in (*_FORMS, "stakes") if key in document]:
        raise InputError(
            f"With [[problem]], {listing(beside)} must go inside a problem. Head its table "
            "[problem.utility] or [problem.loss]."
        )
    else:
        rule = _mixture(document["problem"], event)
    names = None if event is None else [f"not {event}", str(event)]
    title = text(document, "name") or Path(path).stem
    return naming.named(rule, title, names, text(document, "units"))


def read_rule(text: str | PathLike | Rule) -> Rule:
    """The rule that ``--rule`` would give for this text.

    Args:
        text: ``brier``, ``log``, ``spherical``, ``rps``, ``boosting``, ``beta:A,B``,
            ``threshold:Q`` or ``power:M``, in any case, or the path of a TOML decision file.
            A rule is returned as it is.

    Examples:
        >>> import propriety as pr
        >>> pr.io.read_rule("beta:2,8")
        <Rule beta:2,8>
    """
    if isinstance(text, Rule):
        return text
    if not isinstance(text, str | os.PathLike):
        raise InputError(f"A rule must be a Rule, a name or a path, not {reprlib.repr(text)}.")
    path = os.fspath(text)
    if not path.lower().endswith(".toml") and (names_a_rule(path) or not os.path.exists(path)):
        return as_rule(path)
    document = read_toml(path)
    with within(path):
        return decision(document, path)
