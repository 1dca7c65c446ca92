"""The comparison that all release tests rely on must detect each kind of change."""

import pytest

from tests.release.comparison import find_differences

EXPECTED = {"p": 0.25, "set": ["pcr"], "stage2": None, "headline": "Refer.", "identifier": {"value": "A"}}


@pytest.mark.parametrize(
    "change",
    [
        {"p": 0.25001},
        {"p": None},
        {"set": ["early"]},
        {"set": ["pcr", "early"]},
        {"stage2": {}},
        {"headline": ""},
        {"identifier": {}},
        {"identifier": {"value": "B"}},
    ],
    ids=str,
)
def test_changed_data_is_detected(change):
    assert len(find_differences(EXPECTED | change, EXPECTED, include_text=False)) == 1


def test_added_key_is_accepted():
    assert find_differences(EXPECTED | {"stage3": None}, EXPECTED, include_text=True) == []


def test_rewording_is_detected_only_with_include_text():
    reworded = EXPECTED | {"headline": "Biopsy."}
    assert find_differences(reworded, EXPECTED, include_text=False) == []
    assert len(find_differences(reworded, EXPECTED, include_text=True)) == 1
