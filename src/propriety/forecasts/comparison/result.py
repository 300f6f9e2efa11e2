"""The result of ``compare``."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import field
from typing import TYPE_CHECKING, Any

import numpy as np

from propriety._base.errors import InputError, listing
from propriety._base.result import Grid, Picture, Record, Result, result
from propriety.data.levels import Levels, Order
from propriety.forecasts.comparison import text
from propriety.forecasts.comparison.diagnosis import Suspect
from propriety.forecasts.comparison.pairs import Pair, Tested
from propriety.forecasts.curves.bands import Band
from propriety.forecasts.curves.curve import MurphyCurve, Scale
from propriety.forecasts.curves.dominance import Best, MurphyDiagram
from propriety.forecasts.inputs.cases import Cases

if TYPE_CHECKING:
    from matplotlib.axes import Axes


@result
class Details(Result):
    """The tables of a comparison that would not fit on a screen."""

    parts: Sequence[str | Grid]

    def summary(self) -> Sequence[str | Grid]:
        return self.parts

    def records(self) -> Sequence[Record]:
        return ()


@result
class Comparison(Tested):
    """Who forecasts better, for which decisions, and how surely.

    Attributes:
        scores: Each forecaster's mean score.
        pairs: Every pair, in the order in which the forecasters were given.
        standings: The curves, ranges and bands: of the event, or by outcome against the rest.
        at: The thresholds of ``loss_at``.
        assumption: What the tests and bands assume about the cases.
        signs: The undeclared dependence that the rows show, which the tests and bands allow for.
        cases: The cases that the forecasters share.
        doubtful: The columns that were chosen as forecasts and do no better than chance.
        order: Who ordered the outcomes, if the rule depends on that.
    """

    scores: dict[str, float] = field()
    pairs: tuple[Pair, ...] = field()
    standings: dict[Any, MurphyDiagram]
    at: tuple[float, ...]
    assumption: str
    signs: tuple[Suspect, ...]
    cases: Cases
    doubtful: tuple[str, ...] = ()
    order: Order | None = None

    @property
    def n(self) -> int:
        """The number of shared cases."""
        return len(self.cases)

    @property
    def dropped(self) -> int:
        """The number of rows left out; ``cases.dropped`` has them by reason."""
        return self.cases.left_out

    @property
    def looks_dependent(self) -> bool:
        """Whether the rows show dependence that was not declared."""
        return bool(self.signs)

    @property
    def curves(self) -> dict[str, MurphyCurve]:
        """Each forecaster's Murphy curve for the event."""
        return self.standing().curves

    @property
    def best(self) -> tuple[Best, ...]:
        """Who has the lowest loss on these cases, by range of thresholds."""
        return self.standing().best

    def standing(self, outcome: Any = None) -> MurphyDiagram:
        """The curves, ranges and bands of the event, or of one outcome against the rest."""
        if outcome is None and self.cases.binary:
            return self.standings[self.cases.labels[1]]
        if (place := Levels(tuple(self.standings)).find(outcome)) is not None:
            return [*self.standings.values()][place]
        raise InputError(
            f"There are curves for {listing(map(repr, self.standings)) or 'no outcome'}"
            f"{'' if outcome is None else f', not {outcome!r}'}. Choose one with "
            ".standing(outcome), or compare on one outcome against the rest with event=."
        )

    def band(self, a: str, b: str, outcome: Any = None) -> Band:
        """The band on ``a``'s curve less ``b``'s: ``band(q)`` gives its lower and upper limits."""
        self._require_pair(a, b)
        return self.standing(outcome).bands[a, b]

    def _tagged(self) -> list[tuple[dict[str, Any], MurphyDiagram]]:
        """Each diagram, with the key that tells its rows from those of other outcomes."""
        return [
            ({} if self.cases.binary else {"outcome": label}, diagram)
            for label, diagram in self.standings.items()
        ]

    def _curves_at(self, thresholds: Sequence[float]) -> list[Record]:
        return [
            {**tag, "forecaster": name, **curve.at(q)[0], "treat_all": float(curve.treat_all(q))}
            for tag, diagram in self._tagged()
            for q in thresholds
            for name, curve in diagram.curves.items()
        ]

    @property
    def loss_at(self) -> list[Record]:
        """At the thresholds ``at``: each loss, net benefit and relative value, and treat-all's."""
        return self._curves_at(self.at)

    def _rows(self, *, whole: bool) -> list[Record]:
        """The pairs; or for one forecaster its curve, at ``at`` or else at the hundredths."""
        if self.pairs:
            return [pair.record(dominance=whole) for pair in self.pairs]
        low, high = next(iter(self.standings.values())).span
        return self._curves_at(
            self.at or [q for q in (np.arange(100) / 100).tolist() if low <= q <= high]
        )

    def _figures(self) -> dict[str, Any]:
        return super()._figures() | {"loss_at": self.loss_at}

    def to_dict(self) -> dict[str, Any]:
        tagged = self._tagged()
        found = super().to_dict() | {
            "dropped": self.dropped,
            "dropped_by_reason": self.cases.dropped,
            "assumption": self.assumption,
            "looks_dependent": self.looks_dependent,
            "pairs": [pair.record(dominance=True) for pair in self.pairs],
            "best": [
                {**tag, "from": start, "to": stop, "forecasters": list(names)}
                for tag, diagram in tagged
                for start, stop, names in diagram.best
            ],
            "leads": [
                {**tag, "forecaster": a, "over": b, "from": start, "to": stop}
                for tag, diagram in tagged
                for (a, b), runs in diagram.leads.items()
                for start, stop in runs
            ],
            "clearly_best": [
                {**tag, "forecaster": name, "from": start, "to": stop}
                for tag, diagram in tagged
                for name, runs in diagram.clearly_best().items()
                for start, stop in runs
            ],
            "no_help": [
                {**tag, "from": start, "to": stop}
                for tag, diagram in tagged
                for start, stop in diagram.no_help
            ],
        }
        if not self.cases.binary:
            found["dominance"] = [
                {**tag, "a": pair.a, "b": pair.b, **diagram.dominance(pair.a, pair.b)}
                for tag, diagram in tagged
                for pair in self.pairs
            ]
        return found

    def summary(self) -> Sequence[str | Grid]:
        return list(text.summary(self))

    def appendix(self) -> Details | None:
        parts = list(text.details(self))
        return Details(parts=parts) if parts else None

    def plot(self, ax: Axes | None = None, *, scale: Scale = "loss", outcome: Any = None) -> Axes:
        """Draw the curves as ``"loss"``, ``"net_benefit"`` or ``"relative_value"``.

        With three or more outcomes, ``outcome`` (by default the first) is set against the rest.
        Net benefit is the decision curve, with lines for treating all and treating none.
        """
        from propriety.forecasts.curves.plots import draw_diagram

        if self.cases.binary:
            return draw_diagram(self.standing(outcome), ax, scale)
        outcome = self.cases.labels[0] if outcome is None else outcome
        return draw_diagram(self.standing(outcome), ax, scale, f"{outcome} or not")

    def plot_difference(
        self, a: str, b: str, ax: Axes | None = None, *, outcome: Any = None
    ) -> Axes:
        """Draw ``a``'s curve less ``b``'s, with its band."""
        from propriety.forecasts.curves.plots import draw_band

        return draw_band(self.band(a, b, outcome), ax, self.standing(outcome).span)

    def pictures(self) -> Sequence[Picture]:
        from propriety.forecasts.comparison.plots import pictures

        return pictures(self)

    def main_picture(self) -> Picture | None:
        """The decision curves, with a panel for each group; with more outcomes, the first plot."""
        from propriety.forecasts.comparison.plots import decision_curves

        return decision_curves(self) if self.cases.binary else super().main_picture()
