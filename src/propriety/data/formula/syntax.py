"""From the text of a formula to its terms. Formulaic parses it, and evaluates nothing."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from propriety._base.errors import InputError

LONGEST_FORMULA = 20_000
MOST_COLUMNS = 2_000
MOST_FACTORS_IN_A_TERM = 8

_STRING = r"""'[^']*'|"[^"]*\""""
# Words with only spaces between them can be nothing but one column's name.
_SPACED_NAME = re.compile(rf"`[^`]*`|{_STRING}|(?<![\w.])([^\W\d][\w.]*+(?: ++\w[\w.]*+)++)")
_BACKTICKS = re.compile(rf"{_STRING}|`([^`]*)`")
# R's spellings are replaced in the text, since Python gives ^ another precedence.
_FROM_R = re.compile(rf"`[^`]*`|{_STRING}|(\^)|(?<![\w.])((?:as\.)?factor\()")
_OFFSET = re.compile(r"offset\((?:np\.)?log\((?:`([^`]+)`|([^\W\d][\w.]*))\)\)")


@dataclass(frozen=True)
class Formula:
    """A parsed formula.

    Attributes:
        response: The expression on the left of ``~``, if there is one.
        terms: For each term on the right, its factors' names; the intercept has none.
        sources: The expression of each factor, in which ``Q('name')`` is a column.
        counted: The name of the response, if there is one.
        offset: The column x of a term ``offset(log(x))``, which is not among the terms.
    """

    response: str | None
    terms: tuple[tuple[str, ...], ...]
    sources: dict[str, str]
    counted: tuple[str, ...] = ()
    offset: str | None = None

    def exposure(self, given: str | None) -> str | None:
        """The column of exposures, whether it was ``given`` apart or as an offset."""
        if given is not None and self.offset is not None:
            raise InputError("The exposure is given twice: as an offset, and with --exposure.")
        return self.offset if given is None else given


def column_source(name: str) -> str:
    """The expression that reads a column."""
    return f"Q({name!r})"


def parse(text: str, available: Sequence[str] = ()) -> Formula:
    """Parse ``y ~ a + b`` or ``a + b``. A full stop stands for the other ``available`` columns."""
    if not isinstance(text, str) or len(text) > LONGEST_FORMULA:
        raise InputError(
            f"A formula is text of at most {LONGEST_FORMULA:,} characters, such as 'y ~ a + b', "
            f"not {text!r:.60}."
        )
    if text.strip() == "1":  # The commonest case of all need not wait for Formulaic's import.
        return Formula(None, ((),), {})
    import formulaic
    from formulaic.errors import FormulaicError
    from formulaic.parser import DefaultFormulaParser

    quoted = _SPACED_NAME.sub(lambda found: f"`{found[1]}`" if found[1] else found[0], text)
    quoted = _FROM_R.sub(lambda found: "**" if found[1] else "C(" if found[2] else found[0], quoted)
    parser = DefaultFormulaParser(feature_flags={"twosided"})
    context = {"__formulaic_variables_available__": list(available)}
    try:
        _check_powers(parser.get_ast(quoted, context=context), len(available))
        parsed: Any = formulaic.Formula(quoted, _parser=parser, _context=context)
    except InputError:
        raise
    except (
        FormulaicError,
        SyntaxError,
        ValueError,
        LookupError,
        RecursionError,
        TypeError,
    ) as error:
        cause = str(error).partition("\n")[0]
        raise InputError(
            f"Cannot read the formula {text!r:.200}: {cause} Write it like y ~ a + log(b), with "
            "backticks round a name that holds punctuation."
        ) from None
    response, left = None, []
    if hasattr(parsed, "lhs"):
        left = [factor for term in parsed.lhs for factor in term.factors]
        if len(left) != 1:
            raise InputError(f"The left of ~ must be one column of counts, in {text!r:.200}.")
        response, parsed = _source(left[0]), parsed.rhs
    terms = [[factor for factor in term.factors if not _is_one(factor)] for term in parsed]
    offset = None
    for term in terms:
        if len(term) == 1 and (found := _OFFSET.fullmatch(term[0].expr)):
            offset = found[1] or found[2]
            terms.remove(term)
            break
    if max(map(len, terms), default=0) > MOST_FACTORS_IN_A_TERM:
        raise InputError(f"An interaction can join at most {MOST_FACTORS_IN_A_TERM} variables.")
    sources = {factor.expr: _source(factor) for term in terms for factor in term}
    if not terms:
        raise InputError(f"The formula {text!r:.200} has no terms. For a constant alone, write 1.")
    if response in sources.values():
        raise InputError(f"The counts cannot explain themselves: {left[0]} is on both sides of ~.")
    names = tuple(tuple(factor.expr for factor in term) for term in terms)
    return Formula(response, names, sources, tuple(factor.expr for factor in left), offset)


def _is_one(factor: Any) -> bool:
    return bool(factor.eval_method.value == "literal" and factor.expr == "1")


def _source(factor: Any) -> str:
    if factor.eval_method.value == "literal":
        raise InputError(
            f"{factor.expr} is not a term of a formula. Put arithmetic inside I(), as in I(2 * x), "
            "and backticks round a column's name that starts with a digit."
        )
    if factor.eval_method.value == "lookup":
        return column_source(factor.expr)
    return _BACKTICKS.sub(lambda m: m[0] if m[1] is None else column_source(m[1]), factor.expr)


def _check_powers(tree: Any, columns: int) -> None:
    """Refuse x**2, which means x, and bound the expansion, since (a + b)**99 never ends."""
    nodes = [tree]
    for node in nodes:
        nodes.extend(getattr(node, "args", ()))
    sizes: dict[int, float] = {}
    for node in reversed(nodes):
        parts = [sizes[id(part)] for part in getattr(node, "args", ())]
        symbol = node.operator.symbol if hasattr(node, "operator") else ""
        size = sum(parts) or (max(columns, 1) if symbol == "." else 1)
        if symbol in ("*", ":"):
            size = parts[0] * parts[1] + (size if symbol == "*" else 0)
        elif symbol == "**":
            if (base := getattr(node.args[0], "token", ".")) != ".":
                raise InputError(
                    f"A power of the one term {base} is just {base}, as in R, so it would be "
                    f"lost. For a power of its values, write I({base}**2)."
                )
            power = str(getattr(node.args[1], "token", ""))
            size = max(parts[0], 2) ** min(int(power) if power.isdecimal() else 99, 99)
        if size > 10 * MOST_COLUMNS:
            raise InputError(
                f"The formula expands to too many terms; a model can have {MOST_COLUMNS:,}. A "
                "power of terms must be a small whole number, and a power of values is I(x**2)."
            )
        sizes[id(node)] = size
