"""A logistic regression, written as the manual says that a model is added."""

import numpy as np
import pytest

from propriety._base.partitions import InMemory
from propriety._base.threads import chunks
from propriety.data.screening import Screen
from propriety.fitting import Block, Cliques, Fit, Model, Problem, Rows


class LogisticBlock(Block):
    def __init__(self, data, rule, rows):
        super().__init__(rows)
        self.y, self.x, self.rule = data[:, 0], data[:, 1:], rule

    def cliques(self, theta, order):
        yield Cliques(self.rule, self.y, self.x @ theta, self.x)


class LogisticProblem(Problem):
    def result(self, **fields):
        return Fit(**fields)


class Logistic(Model):
    """Fits an array whose first column is the outcome. Keywords are set on its problem."""

    def __init__(self, holder=InMemory, **settings):
        self.holder, self.settings = holder, settings

    def problem(self, data, rule, weighting):
        rows, size = Screen(len(data), weighting).rows(every=True), data.shape[1] - 1
        blocks = [LogisticBlock(data[s], rule, rows.take(s)) for s in chunks(len(data), 150)]
        pieces = self.holder([blocks[:1], [], blocks[1:]])
        problem = LogisticProblem([f"b{j}" for j in range(size)], np.zeros(size), pieces)
        vars(problem).update(self.settings)
        return problem

    def scores(self, data, rule, fit):
        return LogisticBlock(data, rule, Rows.plain(len(data))).row_scores(fit.estimate)


@pytest.fixture(scope="session")
def logistic():
    return Logistic


@pytest.fixture(scope="session")
def rows():
    rng = np.random.default_rng(0)
    x = np.column_stack([np.ones(400), rng.normal(size=(400, 2))])
    return np.column_stack([rng.random(400) < 1 / (1 + np.exp(-x @ [0.3, 1, 0])), x])
