"""Default values that commands need at import time, without the imports of a use case."""

from core.conformal.defaults import DEFAULT_EPSILON, DEFAULT_TAU

__all__ = ["DEFAULT_EPSILON", "DEFAULT_TAU"]
