"""Attributes that are computed on first use."""

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from functools import cached_property as cached_property
else:
    import contextlib
    import functools

    class cached_property(functools.cached_property):
        """As in Python 3.12. In 3.11 all instances share one lock, which makes threads take turns
        and can be inherited, held, by a forked child."""

        def __init__(self, function):
            super().__init__(function)
            self.lock = contextlib.nullcontext()
