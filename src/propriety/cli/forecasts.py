"""The options for reading outcomes and forecasts, which every forecast command shares."""

import functools
import inspect
from collections.abc import Callable
from dataclasses import dataclass
from typing import Annotated, Any, Literal

import typer

import propriety as pr
from propriety.cli import options as o


def _option(name: str, help: str, metavar: str | None = None) -> Any:
    return typer.Option(name, metavar=metavar, help=help, rich_help_panel="Forms of forecast")


Forecasts = Annotated[
    list[str] | None,
    typer.Option(
        "--forecast",
        metavar="COL",
        help="A column of probabilities, or home=COL,draw=COL,away=COL. Other forms are "
        "NAME:poisson(MEAN), NAME:negative-binomial(MEAN,SIZE), NAME:samples(member_*) and "
        "NAME:weights(A,B,C). May be repeated. By default, every other column of probabilities.",
    ),
]
Logits = Annotated[bool, _option("--logits", "Forecasts are logits, or one column of log-odds.")]
Odds = Annotated[bool, _option("--odds", "Forecasts are decimal odds. Their margin is removed.")]
Margin = Annotated[
    Literal["proportional", "shin"] | None,
    _option("--margin", "How to remove the margin from odds; by default, proportional."),
]
Ragged = Annotated[
    bool, _option("--ragged", "A blank forecast is an outcome that the case did not offer.")
]
Above = Annotated[
    str | None, _option("--above", "Judge only whether the outcome is more than this.", "K")
]

# Each option's annotation and default, under the name of the keyword that it sets in Python.
OPTIONS: dict[str, tuple[Any, Any]] = {
    "outcome": (o.Outcome, inspect.Parameter.empty),
    "forecast": (Forecasts, None),
    "weight": (o.Weight, None),
    "frequency": (o.Frequency, None),
    "event": (o.Event, None),
    "labels": (o.Labels, None),
    "forecaster": (o.Forecaster, None),
    "case": (o.Case, None),
    "percent": (o.Percent, False),
    "logits": (Logits, False),
    "odds": (Odds, False),
    "margin": (Margin, None),
    "ragged": (Ragged, False),
    "above": (Above, None),
    "clip": (o.Clip, None),
    "invalid": (o.Invalid, "refuse"),
}
# The options that are written A,B, and the keywords that name columns.
_LISTS = ("labels", "case")
_COLUMNS = ("weight", "frequency", "forecaster", "case")


@dataclass(frozen=True)
class ForecastOptions:
    """What the user said of the outcomes and forecasts.

    Attributes:
        outcome: The first argument of every forecast function.
        forecast: The second.
        keywords: The reading keywords that the user set, for any forecast function.
    """

    outcome: Any
    forecast: list[str] | None
    keywords: dict[str, Any]

    def table(self, file: str, reading: o.TableOptions) -> Any:
        """The ``data=`` of a forecast function."""
        return reading.table(file)

    def batches(self, file: str, reading: o.TableOptions, *others: Any) -> Any:
        """As ``table``, but a batch at a time, and only the columns in use and these others."""
        if reading.on_cluster:
            return self.table(file, reading)
        used = map(self.keywords.get, _COLUMNS)
        columns = pr.forecasts.columns_named(self.outcome, self.forecast, *used, *others)
        return pr.io.scan_tables(file, columns, **reading.options)


def takes_forecasts(*without: str) -> Callable[[Callable[..., Any]], Callable[..., Any]]:
    """Put the shared options, less those named, in place of a ``ForecastOptions`` parameter."""
    shared = {name: option for name, option in OPTIONS.items() if name not in without}

    def decorate(command: Callable[..., Any]) -> Callable[..., Any]:
        own = inspect.signature(command, eval_str=True).parameters
        (place,) = (name for name, one in own.items() if one.annotation is ForecastOptions)
        keyword = inspect.Parameter.KEYWORD_ONLY
        added = [
            inspect.Parameter(name, keyword, annotation=kind, default=default)
            for name, (kind, default) in shared.items()
        ]

        @functools.wraps(command)
        def run(**given: Any) -> Any:
            said = {name: x for name in shared if (x := given.pop(name)) != shared[name][1]}
            said |= {name: o.names(said[name]) for name in _LISTS if name in said}
            if "margin" in said:
                said["odds"] = said.pop("margin")
            outcome, forecast = said.pop("outcome", None), said.pop("forecast", None) or None
            return command(**given, **{place: ForecastOptions(outcome, forecast, said)})

        run.__signature__ = inspect.Signature(  # type: ignore[attr-defined]
            [
                parameter
                for name, one in own.items()
                for parameter in (added if name == place else [one.replace(kind=keyword)])
            ]
        )
        return run

    return decorate
