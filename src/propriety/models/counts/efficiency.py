"""The exact variances of a count model's estimates, by summing over each row's counts."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from propriety._base.errors import EstimateError, InputError
from propriety._base.threads import chunks
from propriety.data.formula.syntax import parse
from propriety.data.rows import Rows, Weighting, distinct_rows
from propriety.data.table import Table
from propriety.fitting.cliques import Block
from propriety.fitting.efficiency import Parameters, Variances, as_vector, expected_sandwich
from propriety.fitting.problem import Rules
from propriety.models.counts.blocks import Scoring, count_block
from propriety.models.counts.model import Counts
from propriety.models.counts.whole import WholeClique
from propriety.rules.categorical import log

_TAIL = 1e-12  # The probability left out at each end of a row's distribution.
_MOST_SUMMED = 2**28  # The likelihood of each of a row's counts sums over them all again.


def variances(
    model: Counts, parameters: Parameters, rules: Sequence[Rules], data: Any
) -> Variances:
    """Those of one count, whose covariates are a random row of ``data``."""
    if data is None:
        response, _, terms = model.formula.partition("~")
        if terms.strip() != "1" or model.exposure or isinstance(model.trials, str):
            raise InputError("This model has covariates, exposure or trials: give it data=.")
        data = dict.fromkeys(parse(f"{response} ~ 1", []).counted, (0, 1))
    table, family = Table.of(data), model.ratios
    problem = model.problem(table, log, Weighting())
    names, theta = problem.names, as_vector(parameters, problem.names)
    given = problem.layout.covariates(table.take(problem.layout.usable(table)))
    first, index = distinct_rows(np.column_stack([*given.matrices, given.offset, given.trials]))
    given, share = given.take(first), np.bincount(index) / len(index)
    with np.errstate(all="ignore"):
        at = given.predictors(theta)
        if (bad := family.improper(at)).any():
            why = family.why_improper(at.take(np.flatnonzero(bad)))
            raise EstimateError(f"These parameters give no distribution: {why}")
        low, high = family.distribution(at).ppf(np.array([[_TAIL], [1 - _TAIL]]))
    if not ((high - low + 1) ** 2).sum() <= _MOST_SUMMED:
        raise InputError(
            "At these parameters the rows' counts spread too widely to sum over. Give a sample of "
            "the rows, or smaller means."
        )
    width = (high - low + 1).astype(np.intp)
    source = np.repeat(np.arange(len(width)), width)
    counts = (high - width.cumsum() + 1)[source] + np.arange(len(source))

    def blocks(scoring: Scoring) -> Iterator[Block]:
        held = np.flatnonzero(scoring.holds(counts))
        for part in chunks(len(held), 2**14):
            y, rows = counts[held[part]], source[held[part]]
            p = share[rows] * family.distribution(at.take(rows)).pmf(y)
            yield count_block(scoring, family, y, given.take(rows), Rows(np.ones(len(y)), p))

    bound = expected_sandwich(blocks(WholeClique(log)), theta, names, "by maximum likelihood")
    scorings = map(model.scoring, rules)
    each = [expected_sandwich(blocks(x), theta, names, f"under {x.name}") for x in scorings]
    return Variances(names, np.array(each), bound)
