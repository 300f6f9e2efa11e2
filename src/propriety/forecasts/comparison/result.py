"""The result of ``compare``."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import asdict, dataclass
from typing import TYPE_CHECKING, Any

from propriety._base.errors import InputError, listing
from propriety._base.result import Grid, Picture, Record, Result, result
from propriety.data.levels import Levels, Order
from propriety.forecasts.curves.bands import Band
from propriety.forecasts.curves.curve import MurphyCurve, Scale
from propriety.forecasts.curves.dominance import Best, Standing
from propriety.forecasts.inputs.cases import Cases
from propriety.rules.base import Rule

if TYPE_CHECKING:
    from matplotlib.axes import Axes


@dataclass(frozen=True, kw_only=True)
class Pair:
    """Two forecasters compared. The figures of a test that could not be made are NaN.

    Attributes:
        difference: The mean score of ``a`` less that of ``b``, so negative if ``a`` is better.
        se: Its standard error.
        lower: The lower end of its interval, which is not adjusted for other pairs.
        upper: The upper end.
        statistic: ``difference / se``.
        p_value: Two-sided, for equal expected scores.
        p_adjusted: Holm's adjustment of it for all the pairs.
        dominant: The one that no proper rule ranks below the other on these cases, and some rule
            ranks above. With three or more outcomes this and the next two are None.
        a_wins_at: A threshold at which ``a`` loses less, if there is one.
        b_wins_at: The same for ``b``.
    """

    a: str
    b: str
    difference: float
    se: float
    lower: float
    upper: float
    statistic: float
    p_value: float
    p_adjusted: float
    dominant: str | None = None
    a_wins_at: float | None = None
    b_wins_at: float | None = None

    def reversed(self) -> Pair:
        """The same comparison, as ``b`` less ``a``."""
        own = asdict(self)
        for one, other in ("a", "b"), ("a_wins_at", "b_wins_at"), ("lower", "upper"):
            own[one], own[other] = own[other], own[one]
        return Pair(**own | {k: -own[k] for k in ("difference", "lower", "upper", "statistic")})


@result
class Comparison(Result):
    """Who forecasts better, for which decisions, and how surely.

    Attributes:
        rule: The rule of the scores and tests.
        scores: Each forecaster's mean score.
        pairs: Every pair, in the order in which the forecasters were given.
        standings: The curves, ranges and bands: of the event, or by outcome against the rest.
        at: The thresholds of ``loss_at``.
        level: The coverage of intervals and bands. Tests are at 1 - level.
        assumption: What the tests and bands assume about the cases.
        looks_dependent: Whether independence was assumed, and the rows suggest otherwise.
        cases: The cases that the forecasters share.
        doubtful: The columns that were chosen as forecasts and do no better than chance.
        order: Who ordered the outcomes, if the rule depends on that.
    """

    rule: Rule
    scores: dict[str, float]
    pairs: tuple[Pair, ...]
    standings: dict[Any, Standing]
    at: tuple[float, ...]
    level: float
    assumption: str
    looks_dependent: bool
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
    def ranking(self) -> list[str]:
        """The forecasters, from the best mean score to the worst."""
        return sorted(self.scores, key=self.scores.__getitem__)

    @property
    def curves(self) -> dict[str, MurphyCurve]:
        """Each forecaster's Murphy curve for the event."""
        return self.standing().curves

    @property
    def best(self) -> tuple[Best, ...]:
        """Who has the lowest loss on these cases, by range of thresholds."""
        return self.standing().best

    def standing(self, outcome: Any = None) -> Standing:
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

    def _require_pair(self, a: str, b: str) -> None:
        if a == b or a not in self.scores or b not in self.scores:
            raise InputError(
                f"A pair is two of {listing(map(repr, self.scores), 20)}, not {a!r} and {b!r}."
            )

    def pair(self, a: str, b: str) -> Pair:
        """The test of ``a`` less ``b``."""
        self._require_pair(a, b)
        found = next(pair for pair in self.pairs if {pair.a, pair.b} == {a, b})
        return found if found.a == a else found.reversed()

    def band(self, a: str, b: str, outcome: Any = None) -> Band:
        """The band on ``a``'s curve less ``b``'s: ``band(q)`` gives its lower and upper limits."""
        self._require_pair(a, b)
        return self.standing(outcome).bands[a, b]

    def significant(self, pair: Pair) -> bool:
        """Whether a difference is beyond noise, allowing for all the pairs tested."""
        return pair.p_adjusted < 1 - self.level

    def _tagged(self) -> list[tuple[dict[str, Any], Standing]]:
        """Each standing, with the key that tells its rows from those of other outcomes."""
        return [
            ({} if self.cases.binary else {"outcome": label}, standing)
            for label, standing in self.standings.items()
        ]

    @property
    def loss_at(self) -> list[Record]:
        """The loss, net benefit and relative value of each forecaster at the thresholds ``at``."""
        return [
            {**tag, "forecaster": name, **curve.at(q)[0]}
            for tag, standing in self._tagged()
            for q in self.at
            for name, curve in standing.curves.items()
        ]

    def records(self) -> Sequence[Record]:
        """The pairs."""
        return [asdict(pair) for pair in self.pairs]

    def to_dict(self) -> dict[str, Any]:
        tagged = self._tagged()
        found = {
            "n": self.n,
            "dropped": self.dropped,
            "dropped_by_reason": self.cases.dropped,
            "rule": self.rule.name,
            "level": self.level,
            "assumption": self.assumption,
            "looks_dependent": self.looks_dependent,
            "scores": [{"forecaster": name, "score": x} for name, x in self.scores.items()],
            "pairs": self.records(),
            "best": [
                {**tag, "from": start, "to": stop, "forecasters": list(names)}
                for tag, standing in tagged
                for start, stop, names in standing.best
            ],
            "leads": [
                {**tag, "forecaster": a, "over": b, "from": start, "to": stop}
                for tag, standing in tagged
                for (a, b), runs in standing.leads.items()
                for start, stop in runs
            ],
            "clearly_best": [
                {**tag, "forecaster": name, "from": start, "to": stop}
                for tag, standing in tagged
                for name, runs in standing.clearly_best().items()
                for start, stop in runs
            ],
            "loss_at": self.loss_at,
        }
        if not self.cases.binary:
            found["dominance"] = [
                {**tag, "a": pair.a, "b": pair.b, **standing.dominance(pair.a, pair.b)}
                for tag, standing in tagged
                for pair in self.pairs
            ]
        return found

    def summary(self) -> Sequence[str | Grid]:
        from propriety.forecasts.comparison import text as verdict

        return [*verdict.paragraphs(self), *verdict.tables(self)]

    def plot(self, ax: Axes | None = None, *, scale: Scale = "loss", outcome: Any = None) -> Axes:
        """Draw the curves as ``"loss"``, ``"net_benefit"`` or ``"relative_value"``.

        With three or more outcomes, ``outcome`` (by default the first) is set against the rest.
        """
        from propriety.forecasts.curves.plots import draw_standing

        if self.cases.binary:
            return draw_standing(self.standing(outcome), ax, scale)
        outcome = self.cases.labels[0] if outcome is None else outcome
        return draw_standing(self.standing(outcome), ax, scale, f"{outcome} or not")

    def plot_difference(
        self, a: str, b: str, ax: Axes | None = None, *, outcome: Any = None
    ) -> Axes:
        """Draw ``a``'s curve less ``b``'s, with its band."""
        from propriety.forecasts.curves.plots import draw_band

        return draw_band(self.band(a, b, outcome), ax)

    def pictures(self) -> Sequence[Picture]:
        from propriety.forecasts.comparison.plots import pictures

        return pictures(self)
