"""Which action a forecast leads to, under a rule that is made of decisions."""

from collections.abc import Iterator

import numpy as np

from propriety._base.types import Bools
from propriety.forecasts.inputs.forecast import Forecast
from propriety.rules.base import Rule
from propriety.rules.binary import Threshold


def actions_taken(rule: Rule, forecast: Forecast, at: slice) -> Iterator[tuple[str, Bools]]:
    """Each action's name, and the cases in which it is taken; nothing for other rules.

    If the rule has several decision problems, each name starts with that of its problem.
    """
    if isinstance(rule, Threshold):
        acts = forecast.take(at).chance() > rule.q
        yield from {"wait": ~acts, "act": acts}.items()
    tables = list(rule._tables(rule.name, list(range(rule.outcomes or 0))))
    titles = [title for title, *_ in tables]
    for number, (title, decision, order) in enumerate(tables, 1):
        p = forecast.take(at)._table()[:, np.argsort(order)]
        if order == [1, 0]:  # 1 - 0.7 is a little above 0.3, but must not pass that threshold.
            p = p - 2.0**-53
        chosen = decision._choice(p)
        problem = title if titles.count(title) == 1 else f"{title} {number}"
        for code, action in enumerate(decision.actions):
            yield f"{problem}: {action}" if tables[1:] else action, chosen == code
