"""Whole slides: reading, tissue detection, tiling, encoding, feature files and heatmap data."""

from core.slides.example import open_example_slide
from core.slides.feature_files import (
    FeatureHeader,
    SlideFeatures,
    read_feature_blocks,
    read_features,
    read_header,
    read_positions,
    write_features,
)
from core.slides.heatmap import Heatmap
from core.slides.slide import Slide, UnknownScaleError
from core.slides.storage import SlideStore
from core.slides.tiling import Tiling

__all__ = [
    "FeatureHeader",
    "Heatmap",
    "Slide",
    "SlideFeatures",
    "SlideStore",
    "Tiling",
    "UnknownScaleError",
    "open_example_slide",
    "read_feature_blocks",
    "read_features",
    "read_header",
    "read_positions",
    "write_features",
]
