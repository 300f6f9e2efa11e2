"""Moved to ``forks``."""

from propriety._base.forks import require_polars_threads as require_polars_threads
