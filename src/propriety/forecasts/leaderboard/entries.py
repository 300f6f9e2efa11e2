"""From losses in partitions to each group's entries, in three passes."""

from __future__ import annotations

import math
from dataclasses import dataclass

import numpy as np

from propriety._base.limits import require_memory
from propriety._base.partitions import Partitions
from propriety._base.progress import progress
from propriety._base.types import Array, Bools, Floats, Ints
from propriety.forecasts.leaderboard.adjustment import Adjustment, Coverage, Entrants, Overlaps
from propriety.forecasts.leaderboard.best import ScoreErrors, could_be_best
from propriety.forecasts.leaderboard.losses import Key, Spool
from propriety.forecasts.leaderboard.result import Entry, Standings
from propriety.forecasts.leaderboard.variance import CaseSums, DependentSums

_BYTES_A_PAIR = 56
# A choice of cases is remarked on if chance would show it in under 1 leaderboard in 100, and it
# moves the mean difficulty by a tenth of the difficulties' standard deviation.
_FALSE_ALARMS, _LEAST_SHIFT = 0.01, 0.1


@dataclass(frozen=True)
class Settings:
    """The options of ``rank`` that bear on the statistics."""

    dependent: bool
    lags: int | None
    level: float
    seed: int | None
    min_cases: int


def standings(
    parts: Partitions[Spool], names: tuple[str, ...], settings: Settings
) -> dict[Key, Standings]:
    """The standings of all the cases, under the empty key, and of each group."""
    with progress("Ranking") as done:
        coverage: dict[Key, Coverage] = parts.sum(Spool.sum, Coverage.of)
        fields = {
            key: Entrants(members, own.total_weight)
            for key, own in coverage.items()
            if len(members := _ranked(own, settings, np.isfinite(own.loss)))
        }
        size = _BYTES_A_PAIR * sum(len(field.members) ** 2 for field in fields.values())
        advice = "Leave out those with few answers: --min-cases N (min_cases=)."
        require_memory(size, f"Ranking {len(names):,} forecasters", advice)
        done(0.1)
        overlaps: dict[Key, Overlaps] = parts.sum(Spool.sum, Overlaps.of, fields)
        fits = {key: Adjustment.solve(fields[key], overlaps[key], coverage[key]) for key in fields}
        done(0.5)
        sums = parts.sum(Spool.sum, (DependentSums if settings.dependent else CaseSums).of, fits)
        done(0.9)
        found = {}
        for key, own in coverage.items():
            entries, assumption = [], ""
            if fit := fits.get(key):
                noise = sums[key].uncertainty(fit, settings.lags, bool(key))
                share = (own.weight / np.maximum(own.answers, 1))[fit.field.members]
                errors = ScoreErrors(fit, noise, share / own.total_weight)
                entries = _entries(names, own, overlaps[key], errors, settings)
                assumption = noise.dependence.assumption
            entries += [
                Entry(
                    name=names[i],
                    n=int(own.answers[i]),
                    coverage=float(own.answers[i] / own.cases),
                    mean=math.inf,
                    adjusted=math.inf,
                    could_be_best=not fit,
                )
                for i in _ranked(own, settings, ~np.isfinite(own.loss))
            ]
            found[key] = Standings(own.cases, tuple(entries), assumption)
        return found


def _ranked(coverage: Coverage, settings: Settings, among: Bools) -> Ints:
    return np.flatnonzero(among & (coverage.answers >= settings.min_cases))


def _entries(
    names: tuple[str, ...],
    coverage: Coverage,
    sums: Overlaps,
    errors: ScoreErrors,
    settings: Settings,
) -> list[Entry]:
    """The entries, best first within each set of connected forecasters."""
    fit, members = errors.fit, errors.fit.field.members
    answers, mean = coverage.answers[members], coverage.loss[members] / coverage.weight[members]
    # They are equal for a forecaster who answered everything, and should not differ by rounding.
    adjusted = np.where(answers == coverage.cases, mean, fit.scores)
    order = np.lexsort((adjusted, fit.component))
    leaders = order[fit.component[order].searchsorted(np.arange(fit.component.max() + 1))]
    se, df = errors.of_scores()
    margin = se * errors.critical(df, settings.level)
    floor = np.where((adjusted < 0) | (coverage.negative > 0), -np.inf, 0.0)
    own = fit.component, np.arange(len(members))
    _, _, gap_se, gap_df = (each[own] for each in errors.against(leaders))
    behind = adjusted - adjusted[leaders[fit.component]]
    gap_margin = gap_se * errors.critical(gap_df, settings.level)
    gap_margin[leaders] = np.nan
    columns = {
        "n": answers,
        "coverage": answers / coverage.cases,
        "mean": mean,
        "adjusted": adjusted,
        "se": se,
        "lower": np.maximum(adjusted - margin, floor),
        "upper": adjusted + margin,
        "relative_skill": sums.relative_skill(),
        "could_be_best": could_be_best(errors, sums.shared_loss, settings.level, settings.seed),
        "behind": behind,
        "behind_lower": behind - gap_margin,
        "behind_upper": behind + gap_margin,
        "component": fit.component + 1,
        "chose": _choices(mean - adjusted, answers, coverage.cases, errors),
    }
    rows = zip(*(column[order].tolist() for column in columns.values()), strict=True)
    return [
        Entry(name=names[i], **dict(zip(columns, row, strict=True)))
        for i, row in zip(members[order], rows, strict=True)
    ]


def _choices(shift: Floats, answers: Ints, cases: int, errors: ScoreErrors) -> Array:
    """Whose cases were "easier" or "harder" than a random choice would be; or else None.

    ``shift`` is the mean difficulty of a forecaster's cases. For g of G cases drawn without
    replacement, its variance is that of the difficulties times 1/g - 1/G.
    """
    from scipy.special import ndtri

    spread = math.sqrt(errors.noise.spread.difficulty)
    by_chance = np.sqrt(np.maximum(1 / answers - 1 / cases, 0))
    needed = np.maximum(-ndtri(_FALSE_ALARMS / (2 * len(shift))) * by_chance, _LEAST_SHIFT)
    unusual = np.abs(shift) > needed * spread + 1e-9 * np.abs(errors.fit.scores)
    return np.where(unusual, np.where(shift < 0, "easier", "harder"), np.array(None))
