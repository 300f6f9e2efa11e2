"""The expressions inside a formula, worked out by a small interpreter.

Text is parsed and never executed. A name can only be a column, and a call can only be one of the
functions listed here, so a formula from a command line or a saved model cannot run other code.
"""

import ast
import functools
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from propriety._base.errors import InputError, listing
from propriety._base.types import Floats, Ints
from propriety.data.formula.transforms import TRANSFORMS, State, Transform
from propriety.data.levels import Levels, label_text, truth
from propriety.data.table import Table

_OF_ONE = (
    "log log2 log10 log1p exp exp2 expm1 sqrt cbrt square abs sign floor ceil sin cos tan tanh"
)
_FUNCTIONS: dict[str, tuple[Callable[..., Any], int]] = {
    **{name: (getattr(np, name), 1) for name in _OF_ONE.split()},
    **{name: (getattr(np, name), 2) for name in ("minimum", "maximum", "power")},
    "I": (np.positive, 1),
    "clip": (np.clip, 3),
    "where": (np.where, 3),
}
_OPERATORS: dict[type, Callable[..., Any]] = {
    ast.Add: np.add,
    ast.Sub: np.subtract,
    ast.Mult: np.multiply,
    ast.Div: np.divide,
    ast.FloorDiv: np.floor_divide,
    ast.Mod: np.mod,
    ast.Pow: np.power,
    ast.BitAnd: np.logical_and,
    ast.BitOr: np.logical_or,
    ast.UAdd: np.positive,
    ast.USub: np.negative,
    ast.Invert: np.logical_not,
    ast.Eq: np.equal,
    ast.NotEq: np.not_equal,
    ast.Lt: np.less,
    ast.LtE: np.less_equal,
    ast.Gt: np.greater,
    ast.GtE: np.greater_equal,
}
_CONTRASTS = ("treatment", "sum", "helmert", "diff", "poly")
_HINTS = {
    "offset": " Write offset(log(COL)) once, or give --exposure COL (exposure= in Python).",
    "ns": " A natural spline is written cr(x, df=4).",
}
_DEEPEST = 50


@functools.lru_cache(maxsize=4096)
def tree(source: str) -> ast.expr:
    """The syntax tree of an expression."""
    try:
        root = ast.parse(source.strip(), mode="eval").body
    except (SyntaxError, ValueError, RecursionError, MemoryError):
        raise InputError(f"Cannot read {source!r:.200} in the formula.") from None
    layer: list[ast.AST] = [root]
    for _ in range(_DEEPEST):
        layer = [child for node in layer for child in ast.iter_child_nodes(node)]
    if layer:
        raise InputError(f"An expression in a formula can nest at most {_DEEPEST} deep.")
    return root


def _forbidden(node: ast.AST) -> InputError:
    known = listing([*_FUNCTIONS, "C", *TRANSFORMS], 40)
    hint = _HINTS.get(called(node) or "", "")
    return InputError(
        f"A formula cannot hold {ast.unparse(node):.200}.{hint} It can use columns, numbers, "
        f"arithmetic, comparisons and the functions {known}."
    )


def _dotted(node: ast.AST) -> str | None:
    """``a.b`` as text. No attribute of anything is ever looked up."""
    if isinstance(node, ast.Attribute) and (start := _dotted(node.value)):
        return f"{start}.{node.attr}"
    return node.id if isinstance(node, ast.Name) else None


def called(node: ast.AST) -> str | None:
    """The name of the function that this node calls, if it is a call."""
    name = _dotted(node.func) if isinstance(node, ast.Call) else None
    return name and name.removeprefix("np.")


def column_of(node: ast.AST) -> str | None:
    """The column that this node is, if it is one."""
    if isinstance(node, ast.Call) and called(node) == "Q" and len(node.args) == 1:
        return _text(node.args[0])
    return None if _dotted(node) == "np.pi" else _dotted(node)


def _text(node: ast.AST) -> str | None:
    return node.value if isinstance(node, ast.Constant) and isinstance(node.value, str) else None


def _literal(node: ast.expr) -> Any:
    try:
        return ast.literal_eval(node)
    except (ValueError, TypeError):
        raise InputError(
            f"A formula's settings are numbers, text or lists, not {ast.unparse(node):.200}."
        ) from None


def learners(node: ast.AST) -> Iterator[ast.Call]:
    """The calls that learn from the data, inner ones first."""
    for child in ast.iter_child_nodes(node):
        yield from learners(child)
    if isinstance(node, ast.Call) and called(node) in TRANSFORMS:
        yield node


def transform_of(node: ast.Call) -> Transform:
    """The transform that a call names, with its settings."""
    name = called(node) or ""
    known = TRANSFORMS[name]
    given = dict(zip(known, node.args[1:], strict=False))
    given |= {str(keyword.arg): keyword.value for keyword in node.keywords}
    if not 1 <= len(node.args) <= 1 + len(known) or given.keys() - set(known):
        raise InputError(
            f"Cannot use {ast.unparse(node):.200}: {name} takes {listing(['a column', *known])}."
        )
    return Transform(ast.unparse(node), name, {key: _literal(x) for key, x in given.items()})


def _same(label: object, text: str) -> bool:
    answer = truth(text)
    return label_text(label) == label_text(text) or (answer is not None and truth(label) == answer)


@dataclass(frozen=True)
class Coding:
    """The parts of ``C(x, contrast, levels=...)``."""

    values: ast.expr
    contrast: str = "treatment"
    base: str | None = None
    levels: tuple[str, ...] | None = None


def coding(node: ast.expr) -> Coding | None:
    """How a factor is coded, if it is a call of ``C``."""
    if not isinstance(node, ast.Call) or called(node) != "C":
        return None
    given = dict(zip(("data", "contrasts"), node.args, strict=False))
    given |= {str(keyword.arg): keyword.value for keyword in node.keywords}
    if len(node.args) not in (1, 2) or given.keys() - {"data", "contrasts", "levels"}:
        raise InputError(
            f"Cannot use {ast.unparse(node):.200}. Write C(x), C(x, contr.treatment('base')) or "
            "C(x, levels=['base', 'other'])."
        )
    levels = _literal(given["levels"]) if "levels" in given else None
    if levels is not None and not isinstance(levels, list | tuple):
        raise InputError(f"levels must be a list, in {ast.unparse(node):.200}.")
    asked = given.get("contrasts", ast.Name("treatment"))
    contrast = (called(asked) or _dotted(asked) or "").removeprefix("contr.").lower()
    settings = []
    if isinstance(asked, ast.Call):
        settings = [*asked.args, *(keyword.value for keyword in asked.keywords)]
    if contrast not in _CONTRASTS or len(settings) > (contrast == "treatment"):
        raise InputError(
            f"A formula cannot hold {ast.unparse(asked):.200}. The contrasts are "
            f"{listing(f'contr.{name}' for name in _CONTRASTS)}; contr.treatment takes its base."
        )
    base = label_text(_literal(settings[0])) if settings else None
    return Coding(given["data"], contrast, base, tuple(map(str, levels)) if levels else None)


@dataclass
class Interpreter:
    """Works out expressions on a table, and remembers the columns that it read.

    A missing or bad cell reads as NaN or code -1; callers screen rows by ``read``.

    Attributes:
        table: The data.
        states: What each transform has learned, by its text.
        read: For each column used so far, whether it was needed as numbers.
    """

    table: Table
    states: Mapping[str, State]
    read: dict[str, bool] = field(default_factory=dict)

    def numbers(self, node: ast.expr) -> Floats:
        """One number a row."""
        with np.errstate(all="ignore"):
            values = np.asarray(self._evaluate(node), dtype=float)
        if values.ndim > 1:
            raise InputError(f"{ast.unparse(node):.200} has several columns, so must be a term.")
        return np.broadcast_to(values, len(self.table))

    def transformed(self, node: ast.Call) -> Any:
        """The column or columns of a transform that learns."""
        transform = transform_of(node)
        if transform.text not in self.states:
            raise InputError(f"{transform.text:.200} belongs on the right of ~.")
        return transform.apply(self.numbers(node.args[0]), dict(self.states[transform.text]))

    def categories(self, node: ast.expr) -> tuple[Ints, Levels]:
        """A code a row, and the levels that occur."""
        if (name := column_of(node)) is not None:
            self.read.setdefault(self.table.resolve(name), False)
            return Levels.of(self.table, name)
        codes, levels = Levels.of(Table.of({"x": self.numbers(node)}), "x")
        return codes, Levels.sorted(map(bool, levels)) if isinstance(node, ast.Compare) else levels

    def _evaluate(self, node: ast.expr) -> Any:
        if (name := column_of(node)) is not None:
            self.read[self.table.resolve(name)] = True
            return self.table.numbers(name, strict=False)
        match node:
            case ast.Constant(value=int() | float() as value) if abs(value) < 1e300:
                return value
            case ast.Attribute() if _dotted(node) == "np.pi":
                return np.pi
            case ast.UnaryOp(op=op, operand=operand) if type(op) in _OPERATORS:
                return _OPERATORS[type(op)](self.numbers(operand))
            case ast.BinOp(op=op, left=left, right=right) if type(op) in _OPERATORS:
                return _OPERATORS[type(op)](self.numbers(left), self.numbers(right))
            case ast.Compare(left=left, ops=[op], comparators=[right]) if type(op) in _OPERATORS:
                return self._compare(left, op, right)
            case ast.Call() if called(node) in TRANSFORMS:
                result = self.transformed(node)
                return np.column_stack([*result.values()]) if isinstance(result, dict) else result
            case ast.Call(args=args, keywords=[]) if called(node) in _FUNCTIONS:
                function, arity = _FUNCTIONS[called(node) or ""]
                if len(args) == arity:
                    return function(*map(self.numbers, args))
        raise _forbidden(node)

    def _compare(self, left: ast.expr, op: ast.cmpop, right: ast.expr) -> Any:
        text = _text(right)
        if text is not None and isinstance(op, ast.Eq | ast.NotEq):
            # Matching is exact, since a looser match would depend on the other rows at hand.
            codes, levels = self.categories(left)
            same = np.array([*(_same(label, text) for label in levels), False])
            return same[codes] == isinstance(op, ast.Eq)
        first, second = self.numbers(left), self.numbers(right)
        unknown = np.isnan(first) | np.isnan(second)
        return np.where(unknown, np.nan, _OPERATORS[type(op)](first, second))
