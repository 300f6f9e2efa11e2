"""The Potts model of an alignment, and the problem of fitting it."""

from __future__ import annotations

import math
from dataclasses import dataclass
from numbers import Real
from typing import Any, Literal

import numpy as np

from propriety._base.errors import EstimateError, InputError, listing, plural, require_choice
from propriety._base.partitions import InMemory, OnWorkers, Partitions, is_dask, partition
from propriety._base.threads import require_memory
from propriety._base.types import Array, Floats
from propriety.data.rows import Rows, Weighting
from propriety.data.table import Table
from propriety.fitting.objective import Model, Problem, Rules
from propriety.fitting.solvers.lbfgs import StalledError, lbfgs, over_tiles
from propriety.fitting.solvers.newton import Solution
from propriety.models.fields.potts.alignment import GAP, Alignment, Spread, even_parts, sequences_in
from propriety.models.fields.potts.layout import PottsLayout
from propriety.models.fields.potts.preconditioner import Deflating, Preconditioner
from propriety.models.fields.potts.result import PottsFit
from propriety.models.fields.potts.scoring import Dense, Sparse
from propriety.models.fields.potts.weights import matches_needed, neighbours
from propriety.rules.base import Rule

_LARGE = 1e6  # Parameters.
_SEPARATED = 15.0  # An unpenalised parameter this large stands for infinity.


@dataclass(frozen=True)
class Potts(Model[PottsFit]):
    """P(x) ∝ exp(Σ h_i(x_i) + Σ J_ij(x_i, x_j)) over the sites of an alignment.

    The fit minimises Σ weight·score + ``l2_fields``·Σh² + ``l2_couplings``·ΣJ², where the score is
    summed over each site's distribution given the rest of its row. Under the log rule that is
    plmc's pseudo-likelihood.

    Attributes:
        l2_fields: The penalty on fields.
        l2_couplings: The penalty on couplings; by default 0.2·(sites - 1).
        gaps: Whether the gap is a ``state``, or is left out (``ignore``) as by ``plmc -g``.
        unknown: Whether to ``keep`` a row with a letter outside the alphabet, leaving out only
            that letter, or to ``drop`` it as plmc does.
        identity: A row's weight is 1 over the number of rows that match it in this share of sites.
            With None every row has weight 1, and so it has if the share is below 1 but rows are
            too short for it to allow a mismatch.
        tolerance: The objective's estimated relative distance from its minimum at which to stop.
            Above a million parameters the default is 5e-4, or 5e-5 if the rule is not convex.
            Otherwise it is 1e-6 in float32, or 1e-13 in float64, which small inputs and
            tolerances below 1e-7 use.
        max_iterations: The steps allowed, after which the fit is an error.

    Examples:
        >>> import propriety as pr
        >>> fit = pr.fit(pr.models.Potts(), ["ACGU", "AC-U", "GCGU"])
        >>> fit.alphabet, fit.n, fit.fields.shape, fit.couplings.shape
        ('-ACGU', 3, (4, 5), (6, 5, 5))
    """

    l2_fields: float = 0.01
    l2_couplings: float | None = None
    gaps: Literal["state", "ignore"] = "state"
    unknown: Literal["keep", "drop"] = "keep"
    identity: float | None = 0.8
    tolerance: float | None = None
    max_iterations: int = 2000

    def __post_init__(self) -> None:
        ranges = {
            "l2_fields": (0, 1e12),
            "l2_couplings": (0, 1e12),
            "identity": (0, 1),
            "tolerance": (1e-15, 0.1),
            "max_iterations": (1, 1e9),
        }
        for name, (low, high) in ranges.items():
            value = getattr(self, name)
            if value is None and name not in ("l2_fields", "max_iterations"):
                continue
            if not (isinstance(value, Real) and low <= float(value) <= high):
                raise InputError(f"{name} must be a number from {low:g} to {high:g}, not {value}.")
        require_choice("gaps", self.gaps, ("state", "ignore"))
        require_choice("unknown", self.unknown, ("keep", "drop"))

    def problem(self, data: Any, rule: Rules, weighting: Weighting) -> PottsProblem:
        return PottsProblem(self, data, self.one_rule(rule), weighting)

    def scores(self, data: Any, rule: Rules, fit: PottsFit) -> Floats:
        rows = fit._aligned(data)
        scores = fit.site_scores(rows, self.one_rule(rule)).sum(axis=1)
        return np.where(rows.unknown().any(axis=1), np.nan, scores)

    def rows(self, data: Any, weighting: Weighting) -> Rows:
        raise InputError("Potts fits have no bootstrap: related sequences are not independent.")


def _gathered(data: Any) -> tuple[Alignment, int]:
    """The whole alignment, and the number of pieces that workers are to hold, if any are.

    Weights compare every row with every other, and the letters are few beside one gradient.
    """
    if isinstance(data, Spread):
        return data.whole, len(data.pieces)
    if not is_dask(data) and not isinstance(data, Partitions):
        return Alignment.of(data), 0
    source = partition(data)
    pieces = source.collect(sequences_in)
    whole = Alignment.of([row for piece in pieces for row in piece])
    return whole, len(pieces) * isinstance(source, OnWorkers)


class _Share:
    """One worker's rows, in an object that Dask does not look inside."""

    def __init__(self, codes: Array, weights: Floats) -> None:
        self.codes, self.weights = codes, weights

    def scorer(self, kind: type[Dense | Sparse], layout: PottsLayout, rule: Rule) -> Dense | Sparse:
        return kind(self.codes, self.weights, layout, rule)


def _total(scorer: Dense | Sparse, theta: Floats) -> tuple[float, Floats]:
    gradient = np.empty_like(theta)
    return scorer.total(theta.copy(), gradient), gradient  # What arrives may be read-only.


class PottsProblem(Problem[PottsFit]):
    """Too many parameters for Newton's method, and no standard errors under a penalty."""

    def __init__(self, model: Potts, data: Any, rule: Rule, weighting: Weighting) -> None:
        self.model, self.rule = model, rule
        if weighting.cluster is not None:
            raise InputError("Clusters change only standard errors, and a Potts fit has none.")
        table = None
        if isinstance(weighting.weight, str) or isinstance(weighting.frequency, str):
            described = weighting.columns(table := Table.of(data))
            data = table.select(name for name in table if name not in described)
        self.alignment, self.pieces = alignment, _ = _gathered(data)
        states = alignment.alphabet.replace(GAP, "" if model.gaps == "ignore" else GAP)
        self.names = self.layout = layout = PottsLayout(states, tuple(alignment.positions.tolist()))
        if layout.q < 2:
            raise InputError(f"A model needs two or more states, and has only {states}.")
        l2 = 0.2 * (layout.sites - 1) if model.l2_couplings is None else model.l2_couplings
        self.penalties = float(model.l2_fields), float(l2)
        self.unpenalised = not model.l2_fields or (not l2 and layout.pairs > 0)
        self.notes = list(alignment.notes)
        frequency, given = self._rows(weighting, table)
        kept = frequency > 0
        self.codes, self.n = alignment.codes(states)[kept], round(frequency.sum())
        # Loading the kernels takes as long as NumPy does on about this much work.
        small = len(self.codes) * layout.sites * layout.q + 5 * len(layout) < 2e5
        exact = self.unpenalised or (model.tolerance or 1) < 1e-7
        self.compiled = not small and not exact and layout.pairs > 0
        # Each remembered step costs passes over memory, and beyond three they save large fits none.
        self.memory = 3 if len(layout) > _LARGE else 10
        self._require_room()
        self.start = np.zeros(len(layout), np.float32 if self.compiled else float)
        self.weights = frequency if given is None else frequency * given
        if given is None and model.identity is not None:
            self.weights[kept] /= self._neighbours(kept, model.identity, not small)
        self.mass = self.weights[kept]

    def _neighbours(self, kept: Array, identity: float, compiled: bool) -> Floats | float:
        """What each kept row's frequency, which is its weight so far, is divided by."""
        sites = self.layout.sites
        counts = neighbours(self.alignment.letters[kept], self.weights[kept], identity, compiled)
        if identity < 1 and matches_needed(identity, sites) == sites and counts.max() > 1:
            # Every distinct row would count once, however common, and no frequency would be left.
            self.notes.append(
                f"Rows of {plural(sites, 'site')} are too short to reweight at {identity:.0%} "
                "identity, so each has weight 1. With --identity 1, copies count once."
            )
            return 1.0
        return counts

    def _require_room(self) -> None:
        layout, vectors = self.layout, 2 * self.memory + 9 + 2 * self.pieces
        require_memory(
            (4.0 * vectors if self.compiled else 8.0 * (vectors + 8)) * len(layout)
            + 16.0 * self.codes.size,
            f"A Potts model of {layout.sites:,} sites and {layout.q} states",
            "Fit fewer sites: give a focus sequence, or split the alignment into domains.",
        )

    def _rows(self, weighting: Weighting, table: Table | None) -> tuple[Floats, Floats | None]:
        """Each row's frequency, 0 if it is dropped, and the sequence weights if any were given."""
        alignment = self.alignment
        rows, given = weighting.rows(table or len(alignment)), alignment.weights
        if weighting.weight is not None:
            if given is not None:
                raise InputError("The alignment has weights already, so leave out weight=.")
            given = rows.weight / (rows.weight.max() or 1)
        frequency = np.where(True if given is None else given > 0, rows.frequency, 0.0)
        foreign = alignment.unknown()
        odd = foreign.any(axis=1) & (frequency > 0)
        letters = listing(sorted(set(alignment.letters[foreign].tobytes().decode())))
        reason = f"with letters outside the alphabet ({letters})"
        self.dropped = {"of weight 0": int((frequency == 0).sum())}
        if self.model.unknown == "drop":
            self.dropped[reason], frequency[odd] = round(frequency[odd].sum()), 0
        elif odd.any():
            self.notes.append(f"Kept {plural(odd.sum(), 'row')} {reason}, less those letters.")
        self.notes += [f"Dropped {plural(n, 'row')} {why}." for why, n in self.dropped.items() if n]
        if not frequency.any():
            raise InputError(" ".join(["There are no rows to fit.", *self.notes]))
        return frequency, given

    def solve(self) -> Solution:
        layout, model = self.layout, self.model
        counts = np.array(
            [np.bincount(x, self.mass, layout.q + 1)[:-1] for x in self.codes.T], float
        )
        if not counts.any():
            raise InputError("The rows that are left hold none of the alphabet's letters.")
        if not model.l2_fields and not counts.all():
            raise EstimateError(
                f"No estimate exists without a penalty on fields: {layout[int(counts.argmin())]} "
                "never occurs. Give --l2-fields above 0."
            )
        usual = 1e-6 if self.compiled else 1e-13
        if len(layout) > _LARGE and not self.unpenalised:
            # A bounded score creeps down in long, flat valleys, where its distance is underrated.
            usual = 5e-4 if self.rule.convex else 5e-5
        self.tolerance = model.tolerance or usual
        try:
            solution = self._minimise(counts)
        except StalledError:
            if not self.compiled:
                raise
            self.compiled = False  # Scores near 0 are lost in float32's rounding.
            self._require_room()
            self.start = np.zeros(len(layout))
            solution = self._minimise(counts)
        free = layout.split(solution.estimate)[0 if self.penalties[1] else 1]
        if self.unpenalised and np.ptp(free) > _SEPARATED:
            raise EstimateError(
                "No estimate exists without a penalty: some sites predict others perfectly. Give "
                "--l2-fields and --l2-couplings above 0."
            )
        return solution

    def _minimise(self, counts: Floats) -> Solution:
        parts = even_parts(len(self.codes), self.pieces or 1)
        shares = [_Share(self.codes[part], self.mass[part]) for part in parts]
        holder: Partitions[_Share] = OnWorkers(shares) if self.pieces else InMemory(shares)
        kind, maker = (Sparse, Deflating) if self.compiled else (Dense, Preconditioner)
        self.scorers = holder.map(_Share.scorer, kind, self.layout, self.rule)
        precondition = maker(self.layout, self.rule, counts, float(self.mass.sum()), self.penalties)
        if isinstance(precondition, Deflating):
            precondition.deflate(lambda vectors: self.scorers.sum(Sparse.moments, vectors))
        self.layout.split(self.start)[0][:] = precondition.fields
        return lbfgs(
            self.objective,
            self.start,
            precondition,
            tolerance=self.tolerance,
            max_iterations=int(self.model.max_iterations),
            memory=self.memory,
            advice="Raise --l2-couplings, --tolerance or --max-iterations, or use the log rule.",
        )

    def objective(self, theta: Floats, gradient: Floats) -> float:
        """The summed score plus the penalties. Fills in its gradient."""
        if isinstance(self.scorers, InMemory):
            value = self.scorers.pieces[0].total(theta, gradient)
        else:
            import dask

            # The parameters travel in the graph, from which a lost worker's task can be redone.
            with dask.config.set({"distributed.admin.large-graph-warning-threshold": "1TB"}):
                parts = self.scorers.collect(_total, theta.copy())
            value, gradient[:] = 0.0, 0
            for score, part in parts:
                value += score
                gradient += part
        for penalty, values, slopes in zip(
            self.penalties, self.layout.split(theta), self.layout.split(gradient), strict=True
        ):
            value += _penalise(penalty, values.ravel(), slopes.ravel())
        return float(value) if math.isfinite(value) else math.inf

    def sandwich(self, solution: Solution) -> None:
        return None

    def result(self, **fields: Any) -> PottsFit:
        alignment, row = self.alignment, self.alignment.focus
        if row is None:  # The commonest letter of each site, gaps aside.
            letters = self.layout.alphabet.replace(GAP, "")
            codes = alignment.codes(letters).T
            counts = [np.bincount(x, minlength=len(letters) + 1)[:-1] for x in codes]
            reference = "".join(letters[each.argmax()] for each in counts)
        else:
            reference = alignment.letters[row].tobytes().decode()
        return PottsFit(
            **fields,
            layout=self.layout,
            reference=reference,
            alignment=alignment,
            weights=self.weights,
            l2_couplings=self.penalties[1],
            tolerance=self.tolerance,
        )


def _penalise(penalty: float, values: Floats, slopes: Floats) -> float:
    def add(tile: slice) -> float:
        with np.errstate(all="ignore"):
            slopes[tile] += 2 * penalty * values[tile]
            return float(np.einsum("i,i", values[tile], values[tile]))

    return penalty * sum(over_tiles(add, len(values)))
