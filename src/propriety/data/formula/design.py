"""A formula's terms with what they learned from the data, and the columns that they make."""

from __future__ import annotations

import ast
import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from propriety._base.caching import cached_property
from propriety._base.errors import EstimateError, InputError, listing
from propriety._base.partitions import Partitions
from propriety._base.types import Floats, Ints
from propriety.data.codes import spelling_notes
from propriety.data.formula.expressions import (
    Coding,
    Interpreter,
    called,
    coding,
    column_of,
    learners,
    transform_of,
    tree,
)
from propriety.data.formula.syntax import MOST_COLUMNS, Formula
from propriety.data.formula.transforms import TRANSFORMS, Sample, State
from propriety.data.levels import Levels
from propriety.data.table import Table

EVERY = "the whole sample"
MOST_LEVELS = 5_000
_FEWEST_CODED = 25  # With fewer levels, writing out their columns costs little.

Counted: TypeAlias = tuple[Table, Floats]
"""Usable rows and their frequencies."""


class LargeFactor(NamedTuple):
    """A factor whose ``size`` columns from ``start`` on are indicators, and the other terms."""

    label: str
    start: int
    size: int
    rest: Design


@dataclass(frozen=True)
class Design:
    """The right side of a formula, in a form that can be saved and sent to workers.

    Attributes:
        terms: The factors of each term; the intercept has none.
        sources: Each factor's expression. A categorical one is a call of ``C``.
        levels: The categories of each categorical factor, in order.
        states: What each transform learned, by its text.
        names: The columns that it makes, as Formulaic names them.
    """

    terms: tuple[tuple[str, ...], ...]
    sources: dict[str, str]
    levels: dict[str, tuple[str, ...]] = field(default_factory=dict)
    states: dict[str, State] = field(default_factory=dict)
    names: tuple[str, ...] = ()

    @classmethod
    def of(cls, formula: Formula, tables: Partitions[Table]) -> Design:
        """Decide, from every partition at once, which plain columns are categories."""
        sources = dict(formula.sources)
        plain = {k: name for k, v in sources.items() if (name := column_of(tree(v))) is not None}
        found = tables.collect(_holdings, list(plain.values()))
        for label, holds in zip(plain, zip(*found, strict=True), strict=True):
            # Numbers anywhere make it numeric, so that stray text is refused and not coded.
            if "words" in holds and "numbers" not in holds:
                sources[label] = f"C({sources[label]})"
        return cls(formula.terms, sources)

    def ingredients(self, interpreter: Interpreter) -> Iterator[tuple[str, Floats]]:
        """Read every column in use; yields the values that need nothing learned, by name."""
        for label, source in self.sources.items():
            root = tree(source)
            parts = coding(root)
            node = parts.values if parts else root
            if parts and (name := column_of(node)) is not None:
                interpreter.read.setdefault(interpreter.table.resolve(name), False)
                continue
            for part in _unlearned(node):
                yield label if part is node else ast.unparse(part), interpreter.numbers(part)

    def learn(self, pieces: Partitions[Counted]) -> Design:
        """Fix the levels, centres and knots from all the partitions together."""
        design = self
        for source in self.sources.values():
            for call in learners(tree(source)):
                transform = transform_of(call)
                samples = pieces.collect(_argument, design.states, ast.unparse(call.args[0]))
                states = design.states | {transform.text: transform.learn(samples)}
                design = replace(design, states=states)
        codings = {k: parts for k, v in self.sources.items() if (parts := coding(tree(v)))}
        levels = {
            label: _levels(label, parts, pieces.collect(_labels, design, label))
            for label, parts in codings.items()
        }
        design = replace(design, levels=levels)

        def names_of(part: Design) -> tuple[str, ...]:
            return next(names for names in pieces.collect(_names, part) if names is not None)

        if (label := design._large_label()) is None:
            return replace(design, names=names_of(design))
        place = design.terms.index((label,))
        start = len(names_of(design._only(design.terms[:place])))
        rest = names_of(design._only(design.terms[:place] + design.terms[place + 1 :]))
        return replace(design, names=(*rest[:start], *design._level_names(label), *rest[start:]))

    def _large_label(self) -> str | None:
        """The factor with most levels, if they are many and its columns are plain indicators."""
        label = max(self.levels, key=lambda label: len(self.levels[label]), default=None)
        if label is None or len(self.levels[label]) < _FEWEST_CODED:
            return None
        alone = [term for term in self.terms if label in term] == [(label,)]
        # With no intercept, taking out one of several factors would change how the next is coded.
        apart = () in self.terms or len(self.levels) == 1
        return label if alone and apart and self._coding(label).contrast == "treatment" else None

    def _coding(self, label: str) -> Coding:
        parts = coding(tree(self.sources[label]))
        assert parts is not None
        return parts

    def _base(self, label: str) -> int | None:
        """The level that has no column, if there is an intercept."""
        if () not in self.terms:
            return None
        base = self._coding(label).base
        return 0 if base is None else int(Levels(self.levels[label]).match([base])[0])

    def _level_names(self, label: str) -> list[str]:
        base = self._base(label)
        mark = "" if base is None else "T."
        return [f"{label}[{mark}{x}]" for code, x in enumerate(self.levels[label]) if code != base]

    def _only(self, terms: tuple[tuple[str, ...], ...]) -> Design:
        labels = {label for term in terms for label in term}
        sources = {label: source for label, source in self.sources.items() if label in labels}
        levels = {label: found for label, found in self.levels.items() if label in labels}
        return Design(terms, sources, levels, self.states)

    @cached_property
    def large_factor(self) -> LargeFactor | None:
        """A factor that is better kept as ``level_codes`` than written out, if there is one."""
        if (label := self._large_label()) is None:
            return None
        own = self._level_names(label)
        start = self.names.index(own[0])
        rest = self._only(tuple(term for term in self.terms if term != (label,)))
        names = self.names[:start] + self.names[start + len(own) :]
        return LargeFactor(label, start, len(own), replace(rest, names=names))

    def level_codes(self, table: Table) -> Ints:
        """Which of the large factor's columns is 1 in each row; their number if none is."""
        assert self.large_factor is not None
        label, _, size, _ = self.large_factor
        codes = self._codes(Interpreter(table, self.states), label, self._coding(label))
        base = self._base(label)
        return (np.arange(size) if base is None else np.insert(np.arange(size), base, size))[codes]

    @property
    def _plain(self) -> bool:
        """Whether each term is one column as it stands, so that Formulaic's time can be spared."""
        return not (self.levels or self.states or any(len(term) > 1 for term in self.terms))

    def remarks(self) -> Iterator[str]:
        """Notes on categories that may be misspelt."""
        for label, levels in self.levels.items():
            yield from spelling_notes(label, levels)

    def matrix(self, table: Table) -> Floats:
        """(rows, columns), with each column contiguous, for rows that have passed screening."""
        if not self._plain:
            matrix = np.asfortranarray(self._materialise(table)[1])
        else:
            interpreter, matrix = Interpreter(table, {}), np.ones((len(self.terms), len(table))).T
            for column, term in enumerate(self.terms):
                if term:
                    matrix[:, column] = interpreter.numbers(tree(self.sources[term[0]]))
        if not np.isfinite(matrix).all():
            rows, columns = np.nonzero(~np.isfinite(matrix))
            raise InputError(
                f"{self.names[columns[0]]} is not finite on {table.where(np.unique(rows))}."
            )
        return matrix

    def groups(self, table: Table) -> Iterator[tuple[Ints, list[str | None]]]:
        """Each row's group and the groups' names: all rows as one, and then by each term.

        A term with a value that is neither a category, 0 nor 1 has a group called None.
        """
        interpreter = Interpreter(table, self.states)
        for term in [(), *filter(None, self.terms)]:
            codes: Ints = np.zeros(len(table), np.intp)
            names: list[tuple[str | None, ...]] = [()]
            for label in term:
                own, levels = self._grouping(interpreter, label)
                cells, codes = np.unique(codes * len(levels) + own, return_inverse=True)
                pairs = (divmod(cell, len(levels)) for cell in cells.tolist())
                names = [(*names[before], levels[level]) for before, level in pairs]
            present = names if len(table) else []
            yield codes, [None if None in x else ", ".join(map(str, x)) or EVERY for x in present]

    def _grouping(self, interpreter: Interpreter, label: str) -> tuple[Ints, list[str | None]]:
        node, size = tree(self.sources[label]), len(interpreter.table)
        if parts := coding(node):
            names: list[str | None] = [f"{label} = {level}" for level in self.levels[label]]
            return self._codes(interpreter, label, parts), names
        plain = next(learners(node), None) is None
        values = interpreter.numbers(node) if plain else np.full(size, np.nan)
        codes = np.where(np.isin(values, (0, 1)), values, 2).astype(np.intp)
        return codes, [f"{label} = 0", f"{label} = 1", None]

    def _codes(self, interpreter: Interpreter, label: str, parts: Coding) -> Ints:
        codes, labels = interpreter.categories(parts.values)
        levels = self.levels[label]
        known = Levels(levels).recode(codes, labels)
        if (unseen := known < 0).any():
            raise InputError(
                f"{label} is {labels.labels[codes[unseen][0]]!r:.60} on "
                f"{interpreter.table.where(unseen)}, but the model's categories are "
                f"{listing(levels)}."
            )
        return np.asarray(known)

    def _factor(self, interpreter: Interpreter, label: str) -> tuple[Any, int]:
        """A factor's values as Formulaic takes them, and its greatest number of columns."""
        import pandas
        from formulaic.transforms import C, ContrastsRegistry

        node = tree(self.sources[label])
        if parts := coding(node):
            levels = self.levels[label]
            values = pandas.Categorical.from_codes(self._codes(interpreter, label, parts), levels)
            base = [] if parts.base is None else [levels[Levels(levels).match([parts.base])[0]]]
            contrast = getattr(ContrastsRegistry, parts.contrast)(*base)
            return C(values, contrast, levels=list(levels)), len(levels)
        if isinstance(node, ast.Call) and called(node) in TRANSFORMS:
            values = interpreter.transformed(node)
            return values, len(values) if isinstance(values, dict) else math.prod(values.shape[1:])
        return interpreter.numbers(node), 1

    def _materialise(self, table: Table) -> tuple[tuple[str, ...], Floats]:
        if not self.sources:
            return ("Intercept",) * len(self.terms), np.ones((len(table), len(self.terms)))
        import pandas
        from formulaic import SimpleFormula
        from formulaic.parser.types import Factor, Term

        interpreter = Interpreter(table, self.states)
        factors = {label: self._factor(interpreter, label) for label in self.sources}
        if sum(math.prod(factors[x][1] for x in term) for term in self.terms) > MOST_COLUMNS:
            raise InputError(f"The formula makes more than the {MOST_COLUMNS:,} columns allowed.")
        # Every factor is a look-up of values already worked out, so Formulaic evaluates no text.
        one = [Factor("1", eval_method="literal")]
        terms = [
            Term([Factor(x, eval_method="lookup") for x in term] or one) for term in self.terms
        ]
        matrix = SimpleFormula(terms).get_model_matrix(
            pandas.DataFrame(index=range(len(table))),
            context={label: values for label, (values, _) in factors.items()},
            output="numpy",
            na_action="ignore",
        )
        return tuple(matrix.model_spec.column_names), np.asarray(matrix, dtype=float)


def _unlearned(node: ast.expr) -> Iterator[ast.expr]:
    """The largest parts of an expression that hold no transform which learns."""
    if next(learners(node), None) is None:
        yield node
    elif isinstance(node, ast.Call):
        for argument in node.args[:1] if called(node) in TRANSFORMS else node.args:
            yield from _unlearned(argument)
    else:
        for child in ast.iter_child_nodes(node):
            if isinstance(child, ast.expr):
                yield from _unlearned(child)


def _holdings(table: Table, names: Sequence[str]) -> list[str]:
    return [_holding(table, name) for name in names]


def _holding(table: Table, name: str) -> str:
    """Whether a column holds "numbers", "words" or "nothing". Amounts with units are numbers."""
    kind = table.kind(name)
    if kind == "empty":
        return "nothing"
    if kind == "text" or table.is_categorical(name):
        return "words"
    if kind == "time":
        raise InputError(
            f"Column {table.resolve(name)!r} holds dates. Give a trend as a column of numbers, or "
            f"write C({name}) for an effect of each date."
        )
    if kind == "number":
        return "numbers"
    # True and false are 1 and 0, as in Formulaic, whereas yes and no are named categories.
    labels = {label.casefold() for label in table.labels(name)[1]}
    numeric = labels <= {"true", "false"} or any(c.isdigit() for label in labels for c in label)
    return "numbers" if numeric else "words"


def _argument(piece: Counted, states: dict[str, State], source: str) -> Sample:
    table, frequency = piece
    values = Interpreter(table, states).numbers(tree(source)) if len(table) else np.empty(0)
    if (bad := ~(np.abs(values) < 1e150)).any():
        raise InputError(f"{source} is too large or not a number on {table.where(bad)}.")
    return values, frequency


def _labels(piece: Counted, design: Design, label: str) -> Levels:
    if not len(piece[0]):
        return Levels(())
    levels = Interpreter(piece[0], design.states).categories(design._coding(label).values)[1]
    return replace(levels, labels=levels.labels[: MOST_LEVELS + 1])


def _levels(label: str, parts: Coding, found: list[Levels]) -> tuple[str, ...]:
    """One list of categories from each partition's own."""
    levels = sum(found[1:], found[0])
    if len(levels) > MOST_LEVELS:
        raise InputError(
            f"{label} has more than {MOST_LEVELS:,} categories, such as "
            f"{listing(levels.labels[:3])}. Leave it out, or group its values."
        )
    if parts.levels is not None:
        levels = Levels.given(parts.levels, f"levels of {label}")
    if parts.base is not None and levels.find(parts.base) is None:
        raise InputError(f"The base of {label} is not among {listing(levels)}.")
    if len(levels) < 2:
        raise EstimateError(
            f"No estimate exists: {label} is {listing(levels)} in every row that is used, so it "
            "is collinear with the intercept. Leave it out of the formula."
        )
    return tuple(map(str, levels))


def _names(piece: Counted, design: Design) -> tuple[str, ...] | None:
    if design._plain and len(design.terms) <= MOST_COLUMNS:
        return tuple(term[0] if term else "Intercept" for term in design.terms)
    return design._materialise(piece[0].take(slice(1)))[0] if len(piece[0]) else None
