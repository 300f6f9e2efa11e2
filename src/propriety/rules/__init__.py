"""Scoring rules: named ones, and those built from an entropy, a measure or a decision."""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
