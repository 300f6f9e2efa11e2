"""The options for reading outcomes and forecasts, which every forecast command shares."""

import functools
import inspect
import os
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Annotated, Any, Literal, get_args

import typer

import propriety as pr
from propriety._base.errors import InputError, listing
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
By = Annotated[
    str | None,
    typer.Option("--by", metavar="A,B", help="Also give results for each group of these columns."),
]
Independent = Annotated[
    bool, typer.Option("--independent", help="Take the cases as independent, whatever they show.")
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
Outcome = Annotated[str | None, *get_args(o.Outcome)[1:]]
Category = Annotated[
    str | None,
    _option("--category", "With a row for each category or draw, the column that names it.", "COL"),
]
Truth = Annotated[
    str | None,
    _option("--truth", "A table of the outcomes, matched on the columns that both have.", "FILE"),
]
Target = Annotated[
    str | None, _option("--target", "The target to read, if FILE is a forecast hub.", "NAME")
]
Multilabel = Annotated[
    bool,
    typer.Option(
        "--multilabel",
        help="Each column of --outcome is an event of its own. This is taken to be so anyway if "
        "neither the outcomes nor the forecasts sum to 1.",
    ),
]

# Each option's annotation and default, under the name of the keyword that it sets in Python.
OPTIONS: dict[str, tuple[Any, Any]] = {
    "outcome": (Outcome, None),
    "forecast": (Forecasts, None),
    "weight": (o.Weight, None),
    "frequency": (o.Frequency, None),
    "event": (o.Event, None),
    "labels": (o.Labels, None),
    "forecaster": (o.Forecaster, None),
    "case": (o.Case, None),
    "category": (Category, None),
    "truth": (Truth, None),
    "target": (Target, None),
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
        target: The target to read, if the file is a forecast hub.
    """

    outcome: Any
    forecast: list[str] | None
    keywords: dict[str, Any]
    target: str | None = None

    def table(self, file: str, reading: o.TableOptions) -> Any:
        """The ``data=`` of a forecast function."""
        if os.path.isdir(file):
            if others := [f"--{x.replace('_', '-')}" for x in reading.options if x != "where"]:
                raise InputError(f"A hub's files have one format, so leave out {listing(others)}.")
            return pr.read_hub(file, self.target, **reading.options)
        if self.target is not None:
            raise InputError(f"--target is for the folder of a forecast hub, which {file} is not.")
        return reading.table(file)

    def batches(self, file: str, reading: o.TableOptions, *others: Any) -> Any:
        """As ``table``, but a batch at a time, and only the columns in use and these others."""
        arranged = self.outcome is None or self.keywords.keys() & {"category", "truth"}
        if reading.on_cluster or arranged or self.target is not None or os.path.isdir(file):
            return self.table(file, reading)
        used = map(self.keywords.get, _COLUMNS)
        columns = pr.forecasts.columns_named(self.outcome, self.forecast, *used, *others)
        return pr.io.scan_tables(file, columns, **reading.options)


def _truth(file: str, reading: o.TableOptions, own: Any) -> tuple[Any, o.TableOptions]:
    """The table of outcomes, and the options that are left for the table of forecasts.

    A code that names a column holds in both tables, unless that is the truth's ``own`` column.
    """
    given = {name: reading.options.get(name, ()) for name in ("na", "not_na")}

    def read(columns: Any = ()) -> Any:
        codes: dict[str, Any] = {
            name: [x for x in every if "=" not in x or x.split("=")[0] in columns]
            for name, every in given.items()
        }
        return pr.read_table(file, dates=reading.options.get("dates"), totals="keep", **codes)

    truth = read()
    if any("=" in x for every in given.values() for x in every):
        truth = read(truth)
    apart = truth.select([own] if own in truth else [])
    left = {
        name: [x for x in every if "=" not in x or x.split("=")[0] not in apart]
        for name, every in given.items()
        if every
    }
    return truth, replace(reading, options=reading.options | left)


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
            target = said.pop("target", None)
            if "truth" in said:
                own = None if outcome in (forecast or ()) else outcome
                said["truth"], given["reading"] = _truth(said["truth"], given["reading"], own)
            return command(**given, **{place: ForecastOptions(outcome, forecast, said, target)})

        run.__signature__ = inspect.Signature(  # type: ignore[attr-defined]
            [
                parameter
                for name, one in own.items()
                for parameter in (added if name == place else [one.replace(kind=keyword)])
            ]
        )
        return run

    return decorate
