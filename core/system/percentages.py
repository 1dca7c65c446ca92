"""Percentages. A rate is written as 0% or 100% only if it is exactly that, and a predicted probability never."""

from functools import cache
from typing import SupportsFloat

_NOISE_DECIMALS = 12


def format_percent(proportion: SupportsFloat, decimals: int = 0) -> str:
    """Return `proportion` as a percentage, with a bound such as ">99%" if it would round to 0% or 100%."""
    proportion, step = round(float(proportion), _NOISE_DECIMALS), 10 ** -(decimals + 2)
    if 0 < proportion <= step / 2:
        return f"<{step:.{decimals}%}"
    if 1 - step / 2 <= proportion < 1:
        return f">{1 - step:.{decimals}%}"
    return f"{proportion:.{decimals}%}"


def format_percentage(probability: float) -> str:
    """Round to a whole percentage, but never to 0% or 100%."""
    return format_rounded_percentage(round(100 * probability))


@cache
def format_rounded_percentage(percentage: int) -> str:
    return "<1%" if percentage < 1 else ">99%" if percentage > 99 else f"{percentage}%"


def format_percent_range(low: float, high: float) -> str:
    """Return whole percentages, or one decimal if `low` and `high` round to the same whole percentage."""
    decimals = int(f"{low:.0%}" == f"{high:.0%}")
    return join_range(format_percent(low, decimals), format_percent(high, decimals))


def join_range(low_text: str, high_text: str) -> str:
    """Return "low to high", or a single value if `low_text` and `high_text` are equal."""
    return low_text if low_text == high_text else f"{low_text} to {high_text}"
