"""COM-Poisson regression, against an ordinary Poisson GLM on the same rows."""

from functools import partial

import numpy as np
from job import Job

import propriety as pr

COVARIATES = 10


def rows(scale=1):
    """Poisson counts, so that both programs estimate the same coefficients and nu is 1."""
    rng = np.random.default_rng(0)
    x = rng.normal(size=(COVARIATES, 10**6 * scale))
    return rng.poisson(np.exp(1 + np.linspace(-0.2, 0.2, COVARIATES) @ x)), x


def ours(scale, **options):
    y, x = rows(scale)
    data = {"y": y} | {f"x{j}": column for j, column in enumerate(x)}

    def run():
        fit = pr.fit(pr.models.Counts("y ~ .", "com-poisson"), data, **options)
        return fit.estimate, fit.se

    return run


def glm():
    import statsmodels.api as sm

    y, x = rows()
    design = sm.add_constant(x.T)

    def run():
        fit = sm.GLM(y, design, sm.families.Poisson()).fit()
        return fit.params, fit.bse

    return run


def agree(ours, theirs):
    estimate, se = ours
    return (np.abs(estimate - [*theirs[0], 1]) < 4 * se).all()


JOBS = [
    Job(
        name,
        f"COM-Poisson regression, 10^6 rows x 10 covariates, {what}",
        partial(ours, **options),
        {"statsmodels Poisson GLM": glm},
        agree,
        scales=not options,
    )
    for name, what, options in [
        ("counts", "standard errors included", {}),
        ("counts-sandwich", "with sandwich errors", {"variance": "sandwich"}),
        ("counts-likelihood", "by likelihood, errors included", {"cliques": "all"}),
    ]
]
