"""Miscalibration, discrimination and reliability, each computed when it is first wanted."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from propriety._base.caching import cached_property
from propriety._base.progress import progress
from propriety._base.types import Floats
from propriety.fitting.dependence import dependence_of
from propriety.forecasts.evaluation.tallies import GroupKey, Tallies
from propriety.forecasts.reliability.chance import against_chance, design_effect
from propriety.forecasts.reliability.curve import Reliability
from propriety.forecasts.reliability.isotonic import Isotonic
from propriety.forecasts.reliability.tally import Sorted
from propriety.rules.base import Rule


class Decomposition:
    """The isotonic fits of forecasters of one event. Arrays end in (forecasters, rules).

    Args:
        tallies: The cases.
        forecasters: Their names.
        rules: The rules. One that is not proper gets NaN.
        groups: The labels of each group.
        size: The number of cases or, with weights, their effective number.
        dependent: Whether the cases have clusters or times.
    """

    def __init__(
        self,
        tallies: Tallies,
        forecasters: Sequence[str],
        rules: Sequence[Rule],
        groups: Sequence[GroupKey],
        size: float,
        dependent: bool,
    ) -> None:
        self._tallies, self._forecasters, self._rules = tallies, forecasters, rules
        self._groups, self._size, self._dependent = groups, size, dependent

    @cached_property
    def _fits(self) -> dict[str, tuple[Sorted, Isotonic]]:
        records = {name: self._tallies.overall(name) for name in self._forecasters}
        return {name: (record, Isotonic.of(record)) for name, record in records.items()}

    @cached_property
    def reliability(self) -> dict[str, Reliability]:
        """Each forecaster's curve over all cases."""
        return {name: Reliability.of(name, *fit, self._size) for name, fit in self._fits.items()}

    @cached_property
    def overall(self) -> Floats:
        """The mean score of the recalibrated forecasts, over all cases."""
        return np.asarray(self._recalibrated([fit for _, fit in self._fits.values()])[0])

    @cached_property
    def by_group(self) -> Floats:
        """The same for each group, which has a fit of its own."""
        piles, fits = self._tallies.sorted().piles, []
        with progress("Recalibrating each group") as advance:
            for done, group in enumerate(self._groups):
                fits += [Isotonic.of(Sorted.merge(piles[group, x])) for x in self._forecasters]
                advance(done / len(self._groups))
        return self._recalibrated(fits)

    def _recalibrated(self, fits: Sequence[Isotonic]) -> Floats:
        rate, share = (np.concatenate([getattr(x, key) for x in fits]) for key in ("rate", "share"))
        owner = np.repeat(np.arange(len(fits)), [len(fit.rate) for fit in fits])
        scores = np.full((len(fits), len(self._rules)), np.nan)
        for index, rule in enumerate(self._rules):
            if rule.proper:
                entropy = rule.entropy(np.stack([1 - rate, rate], axis=-1))
                scores[:, index] = np.bincount(owner, share * entropy)
        return scores.reshape(-1, len(self._forecasters), len(self._rules))

    def chance(self, miscalibration: Floats, seed: int | None) -> tuple[Floats, Floats]:
        """What a calibrated forecaster would show over all cases, and the p-value of the excess.

        Allowing for dependence takes the cases themselves, so it is NaN once they are merged.
        """
        by_chance, p_value = np.full((2, *miscalibration.shape), np.nan)
        proper = [index for index, rule in enumerate(self._rules) if rule.proper]
        batches, inflations = self._tallies.batches, dict.fromkeys(self._forecasters, 1.0)
        if self._dependent and (self._tallies.piles or len(batches) != 1):
            return by_chance, p_value
        if self._dependent:
            y, w = batches[0].happened, batches[0].weight
            share = np.ones(len(y)) if w is None else w / w.max()
            design = dependence_of(batches[0].rows, share / share.sum(), part=True)
            if design.units < 2:
                return by_chance, p_value
            inflations = {x: design_effect(y, p, w, design) for x, p in batches[0].chances.items()}
        rules = [self._rules[index] for index in proper]
        for row, (name, (record, _)) in enumerate(self._fits.items() if proper else ()):
            observed = miscalibration[row, proper].tolist()
            found = against_chance(record, rules, observed, inflation=inflations[name], seed=seed)
            by_chance[row, proper] = [one.by_chance for one in found]
            p_value[row, proper] = [one.p_value for one in found]
        return by_chance, p_value
