"""Proper scoring rules on discrete outcomes.

One rule object judges forecasts, prices experiments and fits models with no normalising constant.
Names load on first use; ``__init__.pyi`` lists them.
"""

import lazy_loader

from propriety._base import forks as _forks  # noqa: F401

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
