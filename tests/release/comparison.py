"""Compare an output with the released one. Keys that the release lacked are ignored."""

import pytest

TEXT_KEYS = frozenset(
    {
        *("headline", "detail", "evidence", "statement", "problems", "notices", "cautions", "no_verdict"),
        *("label", "value", "unit"),  # Explanations.
        *("text", "display", "rationale", "note", "basis"),  # FHIR.
    }
)
"""Keys whose values are prose. FHIR's `identifier.value` is not prose, and is compared as data."""


def find_differences(actual, expected, *, include_text, tolerance=1e-6, path="$"):
    """Return one message per difference.

    With `include_text=False`, a key in TEXT_KEYS only has to exist, and to be non-empty if it was in the release.
    """
    options = {"include_text": include_text, "tolerance": tolerance}
    differences = []
    if isinstance(expected, dict) and isinstance(actual, dict):
        for key, value in expected.items():
            if key not in actual:
                differences.append(f"{path}.{key} is missing")
            elif include_text or key not in TEXT_KEYS or path.endswith(".identifier"):
                differences += find_differences(actual[key], value, path=f"{path}.{key}", **options)
            elif value and not actual[key]:
                differences.append(f"{path}.{key} is empty")
    elif isinstance(expected, list) and isinstance(actual, list):
        if len(actual) != len(expected):
            return [f"{path} has {len(actual)} items, expected {len(expected)}"]
        for index, pair in enumerate(zip(actual, expected, strict=True)):
            differences += find_differences(*pair, path=f"{path}[{index}]", **options)
    elif actual != (pytest.approx(expected, abs=tolerance, nan_ok=True) if isinstance(expected, float) else expected):
        differences.append(f"{path} is {actual!r}, expected {expected!r}")
    return differences


def assert_data_matches(actual, expected, tolerance=1e-6):
    """Compare keys, numbers and states, but not wording."""
    differences = find_differences(actual, expected, include_text=False, tolerance=tolerance)
    assert not differences, "\n".join(differences[:20])


def assert_data_and_text_match(actual, expected, tolerance=1e-6):
    differences = find_differences(actual, expected, include_text=True, tolerance=tolerance)
    assert not differences, "\n".join(differences[:20])
