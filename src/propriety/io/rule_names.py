"""Rules as the command line spells them."""

import difflib
import os
import reprlib
from collections.abc import Callable

from propriety import rules
from propriety._base.errors import InputError, listing
from propriety._base.files import PathLike
from propriety.rules import Rule

_PLAIN = {
    rule.name: rule for rule in (rules.brier, rules.log, rules.spherical, rules.rps, rules.boosting)
}
# Each family's maker, its spelling and an example.
_FAMILIES: dict[str, tuple[Callable[..., Rule], str, str]] = {
    "beta": (rules.beta, "beta:A,B", "beta:2,8"),
    "threshold": (rules.threshold, "threshold:Q", "threshold:0.2"),
    "power": (rules.power, "power:M", "power:0.5"),
}
_OTHER_NAMES = {
    "logarithmic": "log",
    "logloss": "log",
    "crossentropy": "log",
    "ignorance": "log",
    "pseudolikelihood": "log",
    "quadratic": "brier",
    "mse": "brier",
    "ratiomatching": "brier",
    "rankedprobability": "rps",
    "exponential": "boosting",
    "mpf": "boosting",
}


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
    spelling = os.fspath(text)
    name, colon, rest = spelling.partition(":")
    name = name.strip().lower()
    known = name in _PLAIN or name in _FAMILIES
    if spelling.lower().endswith(".toml") or (not known and os.path.exists(spelling)):
        from propriety.io.decision_files import read_decision

        return read_decision(spelling)
    if name in _PLAIN:
        if colon:
            raise InputError(f"The {name} rule takes no numbers: write just {name}.")
        return _PLAIN[name]
    if name in _FAMILIES:
        return _member(name, rest)
    raise _unknown(spelling, name)


def read_number(text: str) -> float:
    """A number, a fraction such as 2/3 or a percentage; ValueError or ZeroDivisionError if none."""
    text = text.strip()
    if text.endswith("%"):
        return float(f"{text[:-1].strip()}e-2")  # 1.1 / 100 is not the number written 0.011.
    top, slash, bottom = text.partition("/")
    return float(top) / float(bottom if slash else 1)


def _member(family: str, text: str) -> Rule:
    make, form, example = _FAMILIES[family]
    try:
        values = [read_number(word) for word in text.split(",")]
    except (ValueError, ZeroDivisionError):
        values = []
    if len(values) != form.count(",") + 1:
        given = f", not {family}:{reprlib.repr(text)[1:-1]}" if text else ""
        raise InputError(f"Write the {family} rule as {form}, such as {example}{given}.")
    return make(*values)


def _unknown(text: str, name: str) -> InputError:
    forms = {name: name for name in _PLAIN} | {name: row[1] for name, row in _FAMILIES.items()}
    known = forms | _OTHER_NAMES
    close = difflib.get_close_matches("".join(filter(str.isalpha, name[:40])), known, n=1)
    hint = f" Did you mean {known[close[0]]}?" if close else ""
    return InputError(
        f"There is no rule {reprlib.repr(text)}.{hint} The rules are {listing(forms.values())}; "
        "or give the path of a TOML decision file."
    )
