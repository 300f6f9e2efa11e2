"""What skill is measured against."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

from propriety._base.errors import InputError, listing
from propriety.data.levels import Levels
from propriety.forecasts.inputs.cases import Cases

CLIMATOLOGY = "climatology"


def strata_of(baseline: Any) -> list[str]:
    """The columns in ``climatology:A,B``; none for any other baseline."""
    word, _, names = baseline.partition(":") if isinstance(baseline, str) else ("", "", "")
    return [name.strip() for name in names.split(",") if name and word == CLIMATOLOGY]


@dataclass(frozen=True)
class Baseline:
    """A forecaster, a climatology, or by default the base rates of the cases that are scored.

    Attributes:
        name: The forecaster's name, or ``climatology:A,B``.
        strata: The columns within whose values a climatology takes the outcomes' frequencies.
    """

    name: str | None = None
    strata: tuple[str, ...] = ()

    @property
    def forecaster(self) -> str | None:
        """The forecaster that is the baseline, if one is."""
        return None if self.strata else self.name

    @classmethod
    def of(cls, name: str | None, cases: Cases) -> Baseline:
        """The baseline that the user named, among these cases."""
        names, strata = tuple(cases.forecasts), cases.carried.get(CLIMATOLOGY)
        if name is not None and (place := Levels(names).find(name)) is not None:
            return cls(names[place])
        if name == CLIMATOLOGY and (strata := cases.carried.get("by")) is None:
            raise InputError(
                "A climatology quotes the base rates among similar cases. Say which are similar "
                "with --baseline climatology:COL or with --by COL (baseline=, by=)."
            )
        if strata is not None:
            return cls(f"{CLIMATOLOGY}:{','.join(strata.names)}", tuple(strata.names))
        if name is not None and len(cases):
            raise InputError(
                f"--baseline (baseline=) must be one of the forecasters "
                f"{listing(map(repr, names))}, a column of forecasts, or climatology:COL for the "
                f"base rates within each value of a column, but it is {name!r}."
            )
        return cls(name)
