"""Probabilities as whole percentages, so that the screen and the PDF show the same icon array."""

from collections.abc import Mapping


def round_to_percentages(proportions: Mapping[str, float]) -> dict[str, int]:
    """Round `proportions` to integers that sum to 100.

    The first goes to the nearest integer, as in the lead sentence. The others use the largest remainder method.
    """
    first, *others = proportions
    percentages = {first: round(100 * proportions[first]), **{name: int(100 * proportions[name]) for name in others}}
    others.sort(key=lambda name: percentages[name] - 100 * proportions[name])
    for name in others[: 100 - sum(percentages.values())]:
        percentages[name] += 1
    return percentages
