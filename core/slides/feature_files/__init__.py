"""Tile features. Writes TRIDENT's HDF5 layout with extra attributes; also reads CLAM's, STAMP's and `.pt` bags."""

from core.slides.feature_files.header import (
    FORMAT_VERSION,
    MAX_FEATURES,
    MAX_TILES,
    TILES_PER_BLOCK,
    FeatureHeader,
    SlideFeatures,
)
from core.slides.feature_files.reading import (
    FEATURE_SUFFIXES,
    read_excluded_tiles,
    read_feature_blocks,
    read_features,
    read_header,
    read_positions,
    verify_features,
)
from core.slides.feature_files.writing import write_features
