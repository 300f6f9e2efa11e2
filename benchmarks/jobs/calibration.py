"""The temperature of a classifier with many classes, beside scikit-learn's."""

import numpy as np
from job import Job

import propriety as pr


def classifier(scale=1):
    """Outcomes, and 200 MB of float32 logits that are half as large again as they should be."""
    rng = np.random.default_rng(0)
    z = np.empty((50_000 * scale, 1000), np.float32)
    y = np.empty(len(z), np.intp)
    for start in range(0, len(z), 500):
        true = 3 * rng.standard_normal((500, 1000), np.float32)
        running = np.exp(true).cumsum(axis=1)
        y[start : start + 500] = (running < rng.random((500, 1)) * running[:, -1:]).sum(axis=1)
        z[start : start + 500] = 1.5 * true
    return y, z


def temperature(scale):
    y, z = classifier(scale)
    return lambda: pr.recalibrate(y, pr.forecasts.logits(z), method="temperature").temperature


def scikit_learn():
    from sklearn.base import BaseEstimator, ClassifierMixin
    from sklearn.calibration import CalibratedClassifierCV
    from sklearn.frozen import FrozenEstimator

    class Logits(ClassifierMixin, BaseEstimator):
        def fit(self, z, y):
            self.classes_ = np.arange(z.shape[1])
            return self

        def decision_function(self, z):
            return z

        def predict(self, z):
            return z.argmax(axis=1)

    y, z = classifier()
    every = np.arange(len(y))  # One fold of all the rows spares it five copies of them.
    model = CalibratedClassifierCV(
        FrozenEstimator(Logits().fit(z, y)), method="temperature", cv=[(every[:0], every)]
    )
    return lambda: 1 / model.fit(z, y).calibrated_classifiers_[0].calibrators[0].beta_


JOBS = [
    Job(
        "temperature",
        "the best temperature of 50,000 x 1,000 float32 logits",
        temperature,
        {"scikit-learn": scikit_learn},
        # scikit-learn sums these in single precision.
        agree=lambda ours, theirs: abs(ours / theirs - 1) < 1e-3,
    )
]
