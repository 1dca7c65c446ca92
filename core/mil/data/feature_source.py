"""The encoder and tiling behind a set of features. Features from different sources cannot be mixed."""

import re
from dataclasses import dataclass
from typing import Annotated, Self

from pydantic import Field

from core.slides.feature_files import FeatureHeader

_MPP_RELATIVE_TOLERANCE = 0.02


@dataclass(frozen=True)
class FeatureSource:
    """A value that the feature files do not record is None."""

    layout: Annotated[str, Field(alias="layout")]
    feature_count: Annotated[int, Field(alias="width")]
    encoder: Annotated[str | None, Field(alias="encoder")] = None
    encoder_digest: Annotated[str | None, Field(alias="encoder_digest")] = None
    tile_px: Annotated[int | None, Field(alias="tile_px")] = None
    tile_mpp: Annotated[float | None, Field(alias="tile_mpp")] = None
    is_profile_applied: Annotated[bool | None, Field(alias="icc_profile_applied")] = None  # to any of the slides

    @classmethod
    def from_header(cls, header: FeatureHeader) -> Self:
        return cls(
            header.layout,
            header.feature_count,
            header.encoder,
            header.encoder_digest,
            header.tile_px,
            header.tile_mpp,
            header.is_profile_applied,
        )

    def describe_mismatch(self, other: FeatureSource) -> str | None:
        """Return the first known difference as part of an error message, or None if there is none."""
        if self.encoder_digest and other.encoder_digest:
            if self.encoder_digest != other.encoder_digest and self.encoder == other.encoder:
                return f"different encoder weights or preprocessing under one name ({self.encoder})"
            if self.encoder_digest != other.encoder_digest:
                return f"different encoder weights ({self.encoder} and {other.encoder})"
        elif self.encoder and other.encoder and self._base_encoder != other._base_encoder:
            return f"different encoders ({self.encoder} and {other.encoder})"
        if self.feature_count != other.feature_count:
            return f"different encoders ({self.feature_count} and {other.feature_count} values a tile)"
        if self.tile_mpp and other.tile_mpp and abs(self.tile_mpp / other.tile_mpp - 1) > _MPP_RELATIVE_TOLERANCE:
            return f"different scales ({self.tile_mpp:g} and {other.tile_mpp:g} µm/px)"
        if self.tile_px and other.tile_px and self.tile_px != other.tile_px:
            return f"different tile sizes ({self.tile_px} and {other.tile_px} pixels)"
        return None

    def may_differ_in_colour(self, other: FeatureSource) -> bool:
        """Return True if one applied an ICC profile and the other is from release 0.1.0, which may have ignored one."""
        is_native = self.layout == other.layout == "neoresponse"
        return is_native and {self.is_profile_applied, other.is_profile_applied} == {True, None}

    @property
    def _base_encoder(self) -> str:
        """Some versions of STAMP append a hash of its code to the extractor's name."""
        return re.sub("-[0-9a-f]{8}$", "", str(self.encoder)) if self.layout == "stamp" else str(self.encoder)

    def __str__(self) -> str:
        scale = f"{self.tile_px} pixels at {self.tile_mpp:g} µm/px" if self.tile_mpp else "unrecorded scale"
        return f"{self.encoder or 'unrecorded encoder'}, {self.feature_count} values a tile, {scale}"
