import itertools
from dataclasses import dataclass, replace

import numpy as np
import pytest

import propriety as pr


@dataclass
class Truth:
    """A network small enough to enumerate, written out from the definition of the model."""

    sizes: tuple
    theta: np.ndarray
    rows: np.ndarray
    p: np.ndarray

    def sample(self, n, seed=0):
        return self.rows[np.random.default_rng(seed).choice(len(self.p), n, p=self.p)]

    def fit(self):
        return replace(pr.fit(pr.models.CategoricalNetwork(), self.rows), estimate=self.theta)


@pytest.fixture(scope="session")
def truth():
    def make(*sizes, chain=False, spread=0.6):
        rows = np.array(list(itertools.product(*map(range, sizes))))
        marks = [[rows[:, a] == x for x in range(1, k)] for a, k in enumerate(sizes)]
        terms = [(mark, True) for own in marks for mark in own]
        for a, b in itertools.combinations(range(len(sizes)), 2):
            terms += [(x & y, b == a + 1 or not chain) for x in marks[a] for y in marks[b]]
        statistics, present = map(np.array, zip(*terms, strict=True))
        rng = np.random.default_rng(1)
        theta = spread * rng.uniform(0.6, 1.4, len(terms)) * rng.choice([-1, 1], len(terms))
        weights = np.exp(theta * present @ statistics)
        return Truth(sizes, theta * present, rows, weights / weights.sum())

    return make
