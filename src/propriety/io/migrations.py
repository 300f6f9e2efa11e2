"""Bringing the fields of an older saved class up to date.

A class that only gained fields with defaults needs nothing here. One that renamed, dropped or
reshaped a field has a function under its tag, which takes the fields as the file holds them and
returns those that the class takes today. The values inside have been brought up to date already.
"""

from collections.abc import Callable
from typing import Any, TypeAlias

Fields: TypeAlias = dict[str, Any]

FROM_FORMAT_1: dict[str, Callable[[Fields], Fields]] = {}
