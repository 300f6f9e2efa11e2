"""A random graph model with edges and triangles, against logistic regression on its changes."""

import numpy as np
from job import Job

import propriety as pr

NODES = 200
FIRST, SECOND = np.triu_indices(NODES, 1)


def adjacency(x):
    a = np.zeros((NODES, NODES), np.float32)
    a[FIRST, SECOND] = x
    return a + a.T


def statistics(graphs):
    triangles = [np.vdot(a @ a, a) / 6 for a in map(adjacency, graphs)]
    return {"edges": graphs.sum(axis=1), "triangles": triangles}


def change(x, pairs, values):
    a, step = adjacency(x), values - x[pairs]
    return {"edges": step, "triangles": step * (a @ a)[FIRST[pairs], SECOND[pairs]]}


def model():
    return pr.models.LogLinear(statistics, pr.local.Product([2] * len(FIRST)), change=change)


def graph():
    return model().sample({"edges": -3.2, "triangles": 0.3}, 1, sweeps=50, seed=0)[0]


def ours(scale):
    x = graph()
    return lambda: pr.fit(model(), x).estimate


def logistic():
    from sklearn.linear_model import LogisticRegression

    x = graph()

    def run():
        shared = (adjacency(x) @ adjacency(x))[FIRST, SECOND].astype(float)
        fit = LogisticRegression(C=np.inf, solver="newton-cholesky", tol=1e-10)
        fit.fit(shared[:, None], x)
        return np.r_[fit.intercept_, fit.coef_[0]]

    return run


JOBS = [
    Job(
        "random-graph",
        "edges and triangles on 200 nodes, with errors by simulation, which the peer lacks",
        ours,
        {"scikit-learn, estimate only": logistic},
        lambda estimate, theirs: np.allclose(estimate, theirs, atol=1e-6),
    )
]
