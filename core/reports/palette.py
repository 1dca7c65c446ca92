"""Colours from the Okabe-Ito set, which readers with any common colour blindness can tell apart."""

from collections.abc import Sequence

BLUE = "#0072B2"
SKY = "#56B4E9"
ORANGE = "#E69F00"
VERMILION = "#D55E00"
PURPLE = "#CC79A7"
GREY = "#8A94A0"

SERIES_COLOURS = (BLUE, ORANGE, PURPLE, SKY, VERMILION, GREY)


def assign_class_colours(classes: Sequence[str]) -> dict[str, str]:
    """Return a colour for each of `classes`, which are ordered from the best outcome to the worst."""
    return dict(zip(classes, (BLUE, ORANGE, PURPLE) if len(classes) <= 3 else SERIES_COLOURS, strict=False))


def format_rgba(colour: str, opacity: float) -> str:
    red, green, blue = bytes.fromhex(colour.removeprefix("#"))
    return f"rgba({red},{green},{blue},{opacity})"
