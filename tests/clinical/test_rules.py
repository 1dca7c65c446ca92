from itertools import product

import pytest

from core.clinical import (
    TIS,
    derive_grade,
    derive_her2_status,
    derive_response_class,
    derive_stage_group,
    derive_subtype,
    format_reported_value,
)


@pytest.mark.parametrize(
    ("t", "n", "m", "stage", "response"),
    [
        (0, 0, 0, "0", "pcr"),
        (TIS, 0, None, "0", "pcr"),
        (1, 0, 0, "I", "early"),
        (0, 1, 0, "IIA", "early"),
        (1, 1, 0, "IIA", "early"),
        (2, 0, 0, "IIA", "early"),
        (2, 1, 0, "IIB", "advanced"),
        (3, 0, 0, "IIB", "advanced"),
        (0, 2, 0, "IIIA", "advanced"),
        (4, 0, 0, "IIIB", "advanced"),
        (1, 3, 0, "IIIC", "advanced"),
        (0, 0, 1, "IV", "advanced"),
        (None, 2, None, None, "advanced"),
        (3, None, None, None, "advanced"),
        (2, None, None, None, None),
        (None, 0, 0, None, None),
        (0, None, 0, None, None),
    ],
)
def test_stage_and_response(t, n, m, stage, response):
    assert (derive_stage_group(t, n, m), derive_response_class(t, n, m)) == (stage, response)


def test_grade_follows_the_total():
    by_total = {3: 1, 4: 1, 5: 1, 6: 2, 7: 2, 8: 3, 9: 3}
    for scores in product((1, 2, 3), repeat=3):
        assert derive_grade(*scores) == by_total[sum(scores)]
    assert derive_grade(3, 3, None) is derive_grade(3, 3, float("nan")) is None


@pytest.mark.parametrize(
    ("ihc", "ish", "status"),
    [
        ("0", None, "negative"),
        ("1+", None, "negative"),
        ("2+", None, "pending"),
        ("2+", "pending", "pending"),
        ("2+", "amplified", "positive"),
        ("2+", "not amplified", "negative"),
        ("3+", "pending", "positive"),
        ("3+", "not amplified", "pending"),
        (None, "amplified", "positive"),
        (None, None, None),
    ],
)
def test_her2_status(ihc, ish, status):
    assert derive_her2_status(ihc, ish) == status


def test_pending_and_unknown_are_never_negative():
    assert derive_subtype("negative", "negative", "negative") == "triple-negative"
    assert derive_subtype("negative", "negative", "pending") is None
    assert derive_subtype("negative", None, "negative") is None
    assert derive_subtype(None, "positive", "positive") == "HR+/HER2+"


def test_hormone_receptor_status_alone_gives_the_subtype():
    assert derive_subtype(None, None, "negative", hr="negative") == "triple-negative"


@pytest.mark.parametrize(
    ("name", "values", "expected"),
    [
        ("ct", {"ct": 4.0, "ct_suffix": "d"}, "cT4d"),
        ("cn", {"cn": 2.0, "node_status": "positive"}, "cN2"),
        ("cn", {"node_status": "positive"}, "node-positive"),
        ("er", {"er": "positive", "er_percent": 3.0, "er_allred": 4.0}, "positive (3%, Allred 4)"),
        ("her2", {"her2": "pending", "her2_ihc": "2+"}, "pending (IHC 2+)"),
        ("ki67_percent", {"ki67_percent_range": "<5%"}, "<5%"),
        ("menopause", {"menopause": "pre"}, "premenopausal"),
        ("age", {"age": float("nan")}, "unknown"),
    ],
)
def test_values_are_formatted_as_reported(name, values, expected):
    assert format_reported_value(name, values) == expected
