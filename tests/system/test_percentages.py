import pytest

from core.metrics.intervals import compute_wilson_interval
from core.system.percentages import format_percent, format_percent_range


@pytest.mark.parametrize(
    ("proportion", "decimals", "expected"),
    [
        (0, 0, "0%"),
        (0.001, 0, "<1%"),
        (0.005, 0, "<1%"),
        (0.006, 0, "1%"),
        (0.994, 0, "99%"),
        (0.995, 0, ">99%"),
        (1, 0, "100%"),
        (0.0004, 1, "<0.1%"),
        (0.998, 1, "99.8%"),
        (0.9996, 1, ">99.9%"),
    ],
)
def test_only_an_exact_proportion_is_written_as_certain(proportion, decimals, expected):
    assert format_percent(proportion, decimals) == expected


@pytest.mark.parametrize(
    ("bounds", "expected"),
    [
        ((0.72, 0.75), "72% to 75%"),
        ((0.916, 0.924), "91.6% to 92.4%"),
        ((0.92, 0.9201), "92.0%"),
        ((0.9, 0.999), "90% to >99%"),
        (compute_wilson_interval(1.0, 2584), "99.9% to 100.0%"),
        (compute_wilson_interval(0.0, 2584), "0.0% to 0.1%"),
    ],
)
def test_range_never_repeats_a_bound(bounds, expected):
    assert format_percent_range(*bounds) == expected
