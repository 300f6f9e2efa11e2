"""A rule's spelling, which is the same on the command line and in Python."""

import difflib
import reprlib
from collections.abc import Callable

from propriety._base.errors import InputError, listing
from propriety.rules.base import Rule
from propriety.rules.binary import beta, boosting, power, threshold
from propriety.rules.categorical import brier, log, rps, spherical

_PLAIN = {rule.name: rule for rule in (brier, log, spherical, rps, boosting)}
# Each family's maker, its spelling and an example.
_FAMILIES: dict[str, tuple[Callable[..., Rule], str, str]] = {
    "beta": (beta, "beta:A,B", "beta:2,8"),
    "threshold": (threshold, "threshold:Q", "threshold:0.2"),
    "power": (power, "power:M", "power:0.5"),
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


def as_rule(value: object) -> Rule:
    """A rule as it is, or the rule that some text spells. Every taker of a rule calls this.

    Examples:
        >>> as_rule("beta:2,8")
        <Rule beta:2,8>
    """
    if isinstance(value, Rule):
        return value
    if not isinstance(value, str) or value.lower().endswith(".toml"):
        raise InputError(
            f"rule must be one Rule, such as pr.rules.brier, or its spelling, such as 'beta:2,8', "
            f"not {value!r:.60}. pr.io.read_rule reads a decision file."
        )
    name, colon, rest = value.partition(":")
    name = name.strip().lower()
    if name in _FAMILIES:
        return _member(name, rest)
    if name not in _PLAIN:
        raise _unknown(value, name)
    if colon:
        raise InputError(f"The {name} rule takes no numbers: write just {name}.")
    return _PLAIN[name]


def names_a_rule(text: str) -> bool:
    """Whether some text starts with the name of a rule or a family of them."""
    return text.partition(":")[0].strip().lower() in _PLAIN.keys() | _FAMILIES.keys()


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
