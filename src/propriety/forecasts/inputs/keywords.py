"""The keywords that all forecast functions share, and the checks on them."""

from __future__ import annotations

import functools
import inspect
from collections.abc import Callable, Sequence
from typing import Any, Literal, TypedDict, TypeVar, cast

from propriety._base.errors import InputError
from propriety.forecasts.inputs.request import Request
from propriety.rules.inputs import require_level, require_whole

Function = TypeVar("Function", bound=Callable[..., Any])


class ReadingOptions(TypedDict, total=False):
    """The keywords that say how to read outcomes and forecasts, in every forecast function.

    Attributes:
        frequency: How many times each row occurred.
        labels: The outcomes in their order. Columns that are named after them are matched by
            name, and others by position.
        event: The outcome that is forecast, if it is not 1, yes or true. With a column for each
            outcome, this one is scored against the rest.
        forecaster: In a long table, the column that names the forecaster.
        case: In a long table, the columns that name the case.
        category: In a table with a row for each category or draw, the column that names it. The
            outcome is then 1 on the category that happened, or else that category's name.
        truth: A file or table that holds the outcomes. It is matched on the columns of ``case``
            if it has them all, and else on all the columns that both tables have.
        percent: Forecasts run from 0 to 100.
        logits: Forecasts are logits or log-odds, as if each were given to ``logits``.
        odds: Forecasts are decimal odds. ``"shin"`` removes their margin by Shin's method, and
            True or ``"proportional"`` in proportion.
        ragged: A blank cell is an outcome that the case did not offer, and not a missing value.
        above: Judge forecasts of numbers, or of ordered outcomes, on whether the outcome is more
            than this. Any rule for two outcomes then applies.
        clip: Keep forecasts this far from 0 and 1.
        invalid: ``"drop"`` drops and counts the rows that would be refused. Rows with a missing
            value are always dropped and counted.
    """

    frequency: Any
    labels: Sequence[Any] | None
    event: Any
    forecaster: Any
    case: Any
    category: str | None
    truth: Any
    percent: bool
    logits: bool
    odds: bool | Literal["proportional", "shin"]
    ragged: bool
    above: Any
    clip: float | None
    invalid: Literal["refuse", "drop"]


def reads_forecasts(function: Function) -> Function:
    """List the ``ReadingOptions`` in a function's signature, and refuse any other keyword."""
    own = inspect.signature(function)
    named = [one for one in own.parameters.values() if one.kind is not one.VAR_KEYWORD]
    named += [
        inspect.Parameter(name, inspect.Parameter.KEYWORD_ONLY, default=getattr(Request, name))
        for name in ReadingOptions.__annotations__
        if name not in own.parameters
    ]
    known = {one.name for one in named}

    @functools.wraps(function)
    def checked(*arguments: Any, **keywords: Any) -> Any:
        for name in keywords.keys() - known:
            raise TypeError(f"{function.__name__}() got an unexpected keyword argument {name!r}")
        return function(*arguments, **keywords)

    checked.__signature__ = own.replace(parameters=named)  # type: ignore[attr-defined]
    return cast(Function, checked)


def check_inference(level: Any, seed: Any, lags: Any = None) -> None:
    """Refuse a level, a seed or a number of lags that is out of range."""
    require_level(level)
    for name, value in ("lags", lags), ("seed", seed):
        if value is not None:
            require_whole(value, f"--{name} ({name}=)", 0)


def check_independent(independent: bool, **dependence: Any) -> None:
    """Refuse ``independent`` together with any of these keywords, which declare dependence."""
    for name, value in dependence.items():
        if independent and value is not None:
            raise InputError(
                f"--independent (independent=) cannot go with --{name} ({name}=), which says that "
                "the cases are dependent."
            )
