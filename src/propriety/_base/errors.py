"""The errors that users see, and the phrases that they share."""

import importlib
from collections.abc import Collection, Iterable
from types import ModuleType


class ProprietyError(Exception):
    """A failure whose message is written for the user."""


class InputError(ProprietyError, ValueError):
    """The input is not what was required. The command line exits with status 2."""


class EstimateError(ProprietyError, ArithmeticError):
    """No estimate exists, or the solver did not reach it. The command line exits with status 3."""


def listing(items: Iterable[object], most: int = 8) -> str:
    """Join items as ``a, b and c``, counting those past the first ``most``."""
    every = list(items)
    words = [str(item) for item in every[:most]]
    if len(every) > most:
        words.append(f"{len(every) - most:,} more")
    return " and ".join(filter(None, [", ".join(words[:-1]), *words[-1:]]))


def plural(count: float, noun: str) -> str:
    """``1 row`` or ``2 rows``."""
    return f"{count:,.15g} {noun}{'' if count == 1 else 's'}"


def require_choice(name: str, given: object, choices: Collection[object]) -> None:
    """Refuse a setting that is not one of its choices."""
    if given not in tuple(choices):
        allowed = listing(map(repr, choices))
        raise InputError(f"The choices for {name} are {allowed}, not {given!r:.60}.")


def require(module: str, extra: str, purpose: str) -> ModuleType:
    """Import an optional dependency, or name the extra that brings it."""
    try:
        return importlib.import_module(module)
    except ImportError as error:
        raise InputError(
            f"{purpose} needs {module}, which is not installed. Install propriety with its "
            f"'{extra}' extra: in a clone, pip install \".[{extra}]\"."
        ) from error
