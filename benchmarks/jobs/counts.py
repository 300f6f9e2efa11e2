"""Count regressions with standard errors, against statsmodels and glum on the same rows."""

from functools import partial

import numpy as np
from job import Job

import propriety as pr

COVARIATES = 10
ROWS = 200_000


def rows(scale=1, size=None):
    """Negative binomial counts of this size, or Poisson ones, for which COM-Poisson has nu = 1."""
    rng = np.random.default_rng(0)
    x = rng.normal(size=(COVARIATES, 10**6 * scale))
    factor = 1 if size is None else rng.gamma(size, 1 / size, x.shape[1])
    return rng.poisson(factor * np.exp(1 + np.linspace(-0.2, 0.2, COVARIATES) @ x)), x


def ours(scale, family, size=None, rule=None):
    y, x = rows(scale, size)
    data = {"y": y} | {f"x{j}": column for j, column in enumerate(x)}

    def run():
        fit = pr.fit(pr.models.Counts("y ~ .", family), data, rule)
        return fit.estimate, fit.se

    return run


def statsmodels(model, size=None):
    import statsmodels.api as sm

    y, x = rows(size=size)
    design = sm.add_constant(x.T)

    def run():
        if model == "GLM":
            fit = sm.GLM(y, design, sm.families.Poisson()).fit()
        else:
            fit = getattr(sm, model)(y, design).fit(disp=0)
        # Its negative binomial's last parameter is 1/size.
        return np.append(fit.params, 1) if size is None else [
            *fit.params[:-1],
            1 / fit.params[-1],
        ], fit.bse

    return run


def within(errors, ours, theirs):
    estimate, se = ours
    return (np.abs(estimate - theirs[0]) < errors * se).all()


def sites(levels):
    import pandas

    rng = np.random.default_rng(0)
    site, x = rng.integers(levels, size=ROWS), rng.normal(size=(3, ROWS))
    y = rng.poisson(np.exp(1 + [0.2, -0.1, 0.1] @ x + rng.normal(0, 0.3, levels)[site]))
    return pandas.DataFrame(
        {"site": pandas.Categorical(site), "a": x[0], "b": x[1], "c": x[2], "y": y}
    )


def ours_by_site(scale):
    """The multiplier is of the levels."""
    data = sites(300 * scale)

    def run():
        fit = pr.fit(pr.models.Counts("y ~ site + a + b + c"), data)
        return fit.estimate, fit.se

    return run


def glum():
    from glum import GeneralizedLinearRegressor

    data = sites(300)
    x, y = data.drop(columns="y"), data["y"]

    def run():
        model = GeneralizedLinearRegressor(family="poisson", alpha=0, drop_first=True)
        model.fit(x, y, store_covariance_matrix=True)
        return np.append(model.intercept_, model.coef_), np.sqrt(np.diag(model.covariance_matrix_))

    return run


POISSONS = {f"statsmodels {name}": partial(statsmodels, name) for name in ("Poisson", "GLM")}
SIZE = "10^6 rows x 10 covariates, errors included"
JOBS = [
    Job(
        "counts",
        f"COM-Poisson regression by likelihood, against plain Poisson, {SIZE}",
        partial(ours, family="com-poisson"),
        POISSONS,
        partial(within, 4),
        scales=True,
    ),
    Job(
        "counts-pairs",
        f"COM-Poisson regression on pairs, against plain Poisson, {SIZE}",
        partial(ours, family="com-poisson", rule="log"),
        POISSONS,
        partial(within, 4),
    ),
    Job(
        "counts-negative-binomial",
        f"Negative binomial regression, {SIZE}",
        partial(ours, family="negative-binomial", size=2),
        {"statsmodels": partial(statsmodels, "NegativeBinomial", size=2)},
        partial(within, 0.1),
    ),
    Job(
        "counts-factor",
        "Poisson regression, 200,000 rows and a factor of 300 levels, errors included",
        ours_by_site,
        {"glum": glum},
        partial(within, 0.1),
        scales=True,
    ),
]
