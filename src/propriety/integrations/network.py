"""The network model as a scikit-learn estimator."""

import warnings
from collections.abc import Iterable
from typing import Any, Literal, Self

import numpy as np

from propriety._base.errors import listing, require
from propriety._base.types import Array, Bools, Floats
from propriety.fitting.estimate import fit
from propriety.models.fields.network.model import CategoricalNetwork
from propriety.rules.base import Rule

require("sklearn", "sklearn", "NetworkEstimator")

from sklearn.base import BaseEstimator  # noqa: E402
from sklearn.utils import validation  # noqa: E402


def _copies(columns: Iterable[Array]) -> Bools:
    """Which pairs of columns are the same but for their labels."""
    kinds: dict[bytes, int] = {}
    found = []
    for column in columns:
        _, first_rows, codes = np.unique(column, return_index=True, return_inverse=True)
        found.append(kinds.setdefault(first_rows[codes].tobytes(), len(kinds)))
    copies: Bools = np.equal.outer(found, found)
    np.fill_diagonal(copies, False)
    return copies


class NetworkEstimator(BaseEstimator):  # type: ignore[misc]
    """A network of discrete columns, for pipelines and searches. With binary ones it is Ising's.

    Cells must be numbers, none missing, as ``OrdinalEncoder`` or ``KBinsDiscretizer`` gives them.
    Two columns may be copies in one fold by chance, so here that is a warning and not an error.

    Args:
        rule: The rule that fits and scores; by default, log.
        select: ``"ebic"`` learns the graph, and None couples every pair.
        gamma: EBIC's γ: larger values give fewer edges.
        combine: Keep an edge if both of its variables choose it (``"and"``), or either (``"or"``).

    Attributes:
        network_: The ``NetworkFit``, with its edges, plots and sampler.
        weights_: (features, features): the weight of each edge, and 0 where there is none.

    Examples:
        >>> X = [[0, 0]] * 40 + [[0, 1]] * 20 + [[1, 0]] * 10 + [[1, 1]] * 30
        >>> NetworkEstimator(select=None).fit(X).weights_.round(4)  # The log odds ratio, ln 6.
        array([[0.    , 1.7918],
               [1.7918, 0.    ]])
    """

    def __init__(
        self,
        rule: Rule | None = None,
        *,
        select: Literal["ebic"] | None = "ebic",
        gamma: float = 0.25,
        combine: Literal["and", "or"] = "and",
    ) -> None:
        self.rule, self.select, self.gamma, self.combine = rule, select, gamma, combine

    def _columns(self, X: Any, **checks: Any) -> dict[str, Any]:
        X = validation.validate_data(self, X, **checks)
        names = getattr(self, "feature_names_in_", [f"x{j}" for j in range(X.shape[1])])
        return dict(zip(names, X.T, strict=True))

    def fit(self, X: Any, y: Any = None) -> Self:
        """Fit the network. ``y`` is ignored."""
        columns = self._columns(X, ensure_min_samples=2, ensure_min_features=2)
        names, copies = list(columns), _copies(columns.values())
        graph = ~(copies | np.eye(len(names), dtype=bool)) if copies.any() else None
        model = CategoricalNetwork(
            names, graph=graph, select=self.select, gamma=self.gamma, combine=self.combine
        )
        self.network_ = fit(model, columns, self.rule, standard_errors=False)
        self.weights_ = np.where(copies, np.nan, self.network_.weights)
        if pairs := [f"{names[a]!r} with {names[b]!r}" for a, b in np.argwhere(np.triu(copies))]:
            warnings.warn(
                f"Columns that determine each other have no finite coupling: {listing(pairs)}. "
                "The network was fitted without those edges, whose weights_ are NaN. Leave out one "
                "column of each pair.",
                stacklevel=2,
            )
        return self

    def score_samples(self, X: Any) -> Floats:
        """Minus each row's score: under the log rule, its log pseudo-likelihood."""
        validation.check_is_fitted(self)
        return -self.network_.score(self._columns(X, reset=False))

    def score(self, X: Any, y: Any = None) -> float:
        """The mean of ``score_samples``. More is better, among estimators with the same rule."""
        return float(np.mean(self.score_samples(X)))

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.categorical = True
        return tags
