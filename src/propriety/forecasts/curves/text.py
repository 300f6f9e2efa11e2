"""A Murphy diagram in plain words: who loses least at which thresholds, and how surely."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING

from propriety._base.errors import listing
from propriety._base.result import Grid, Record

if TYPE_CHECKING:
    from propriety.forecasts.curves.dominance import Best, MurphyDiagram

# People read this much; ``to_dict`` has everything.
MOST_ROWS = 15
MOST_NAMED = 3


def _span(start: float, stop: float, least: int = 3) -> str:
    """A range of thresholds, to as many figures as tell its ends apart."""
    for figures in range(least, 18):
        low, high = f"{start:.{figures}g}", f"{stop:.{figures}g}"
        if low != high:
            return f"{low} to {high}"
    return f"{start:.{least}g}"


def _widest(runs: Sequence[tuple[float, float]]) -> str:
    return _span(*max(runs, key=lambda run: run[1] - run[0]))


def named_runs(runs: Sequence[tuple[float, float]]) -> str:
    """The widest of these runs of thresholds, and whether there are others."""
    return _widest(runs) + (" and elsewhere" if runs[1:] else "") if runs else "-"


def _share(runs: Sequence[tuple[float, float]], diagram: MurphyDiagram) -> str:
    share = sum(stop - start for start, stop in runs) / (diagram.span[1] - diagram.span[0])
    return "100%" if share == 1 else f"{min(share, 0.99):.0%}" if share >= 0.01 else "under 1%"


def _including(runs: Sequence[tuple[float, float]]) -> str:
    return f"({'including ' if runs[1:] else ''}{_widest(runs)})"


def _thresholds(diagram: MurphyDiagram) -> str:
    chosen = "" if diagram.span == (0, 1) else f" from {_span(*diagram.span)}"
    return f"decision thresholds{chosen}"


def against_defaults(diagram: MurphyDiagram) -> str:
    """A sentence on one forecaster against always acting and never acting."""
    (name,) = diagram.curves
    ends = [diagram.span[0], *(end for run in diagram.no_help for end in run), diagram.span[1]]
    helps = [
        (start, stop) for start, stop in zip(ends[::2], ends[1::2], strict=True) if start < stop
    ]
    where = (
        f"{_share(helps, diagram)} of {_thresholds(diagram)} {_including(helps)}"
        if helps
        else f"none of the {_thresholds(diagram)}"
    )
    return (
        f"On these cases {name} has a higher net benefit than both always acting (treat all) and "
        f"never acting (treat none) at {where}."
    )


def no_help(diagram: MurphyDiagram) -> str:
    """A sentence on where a default action does as well as any forecaster, if it ever does."""
    if not (runs := diagram.no_help):
        return ""
    return (
        f" Always or never acting does as well as any forecaster at {_share(runs, diagram)} of "
        f"{_thresholds(diagram)} {_including(runs)}."
    )


def by_threshold(diagram: MurphyDiagram) -> str:
    """A sentence on who loses least on these very cases, with no allowance for noise."""
    names = list(diagram.curves)
    unbeaten = [a for a in names if all(diagram.wins_at[b, a] is None for b in names if b != a)]
    if len(unbeaten) == len(names):
        return "On these cases the forecasters lose the same at every decision threshold."
    if unbeaten:
        rest = [name for name in names if name not in unbeaten]
        return (
            f"On these cases {listing(unbeaten)} dominate{'s' if len(unbeaten) == 1 else ''} "
            f"{rest[0] if len(rest) == 1 else 'all the others'}: never worse at any decision "
            "threshold, and so never worse under any proper rule."
        )
    owned: dict[tuple[str, ...], list[tuple[float, float]]] = {}
    for one in diagram.best:
        if len(one.forecasters) < len(names):
            owned.setdefault(one.forecasters, []).append((one.start, one.stop))
    shares = {who: sum(stop - start for start, stop in runs) for who, runs in owned.items()}
    parts: list[str] = []
    for who in sorted(shares, key=lambda who: -shares[who])[:MOST_NAMED]:
        name = who[0] + (f", tied with {listing(who[1:], MOST_NAMED)}," if who[1:] else "")
        size = _share(owned[who], diagram)
        size = f"at {size}" if parts else f"loses least at {size} of {_thresholds(diagram)}"
        parts.append(f"{name} {size} {_including(owned[who])}")
    where = f": {listing(parts)}" if parts else ""
    return f"On these cases no one is best for every decision{where}."


def beyond_noise(ranking: Sequence[str], diagram: MurphyDiagram) -> str:
    """What the bands support: who is clearly the best, or else whom the leader is clearly past."""
    leader, *others = ranking
    opening = "Allowing for noise,"
    if best := diagram.clearly_best():
        parts = [f"{name} for thresholds from {named_runs(runs)}" for name, runs in best.items()]
        return f"{opening} the clear choice is {'; '.join(parts[:5])}."
    if not others:
        return f"{opening} it is not clearly better than both at any one threshold."
    if not any(diagram.leads.values()):
        return f"{opening} no one has a clear lead at any one threshold."
    beaten = [name for name in others if diagram.leads[leader, name]]
    behind = [name for name in others if diagram.leads[name, leader]]
    parts = [
        f"clearly {word} {listing(names, MOST_NAMED)}"
        for word, names in (("ahead of", beaten), ("behind", behind))
        if names
    ]
    more = f" In places, {leader} is {', and '.join(parts)}." if parts else ""
    return (
        f"{opening} at no threshold is anyone ahead both of all the rest and of always and "
        f"never acting.{more}"
    )


def choice_row(diagram: MurphyDiagram) -> Record:
    """One line on the curves of a group, or of one outcome among several."""
    name, share = next(iter(diagram.best_shares().items()))
    most = f"{name} ({_share([(0, share)], diagram)})" if share else "-"
    clear = [f"{name}: {named_runs(runs)}" for name, runs in diagram.clearly_best().items()]
    return {
        **({"loses least most often": most} if len(diagram.curves) > 1 else {}),
        "no help at": _share(diagram.no_help, diagram) if diagram.no_help else "-",
        "clear choice, at thresholds": "; ".join(clear[:2]) or "no one",
    }


def ranges_table(diagram: MurphyDiagram, event: str) -> Grid:
    """The widest ranges of thresholds, each with the forecasters who lose least there."""

    def row(one: Best) -> Record:
        everyone = len(one.forecasters) == len(diagram.curves)
        who = "(all tie)" if everyone else listing(one.forecasters, 4)
        return {"thresholds": _span(one.start, one.stop, 4), "lowest loss": who}

    widest = sorted(sorted(diagram.best, key=lambda one: -one.width)[:MOST_ROWS])
    total = len(diagram.best)
    part = f" (the {len(widest)} widest of {total:,} ranges)" if total > len(widest) else ""
    return Grid(list(map(row, widest)), f"Best on these cases, by threshold{event}{part}")
