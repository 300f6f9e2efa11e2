"""Minimum-score estimation and its inference, for any model and differentiable rule."""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
