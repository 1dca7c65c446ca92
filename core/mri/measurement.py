"""Measures the tumour in a box or mask."""

import math
from dataclasses import dataclass
from enum import StrEnum
from typing import NamedTuple

import numpy as np

from core.mri.cautions import Caution
from core.mri.geometry import Box, Crop, Image
from core.mri.itk_images import align_image
from core.mri.phases import Phases
from core.mri.phases.motion import estimate_shift, translate_image
from core.mri.segmentation import (
    DEFAULT_THRESHOLD_PERCENT,
    MIN_RISE_TO_NOISE_RATIO,
    count_foci,
    estimate_signal_levels,
    extract_lesion,
    segment_tumour,
)
from core.mri.shape import compute_sphericity, find_longest_diameter
from core.system.arrays import FloatArray
from core.system.errors import InputError

METHOD_VERSION = 1
"""Increase it with any change to the phase rule, segmentation or shape code that changes a measurement."""
_MAX_BORDER_PROPORTION = 0.1
_MIN_ENHANCING_PROPORTION = 0.5
_MIN_LESION_PROPORTION = 0.5
_MIN_MEDIAN_RISE_TO_NOISE_RATIO = 1.5 * MIN_RISE_TO_NOISE_RATIO
_TYPICAL_TUMOUR_ENHANCEMENT = 1.4
"""As a proportion of the pre-contrast signal: twice the default threshold."""
_LARGE_SHIFT_MM = 4
_FALSE_ZERO_CAUSES = {
    Caution.WEAK_CONTRAST: "hardly any tissue in the whole image enhances, so the pre-contrast phase may be missing",
    Caution.LOW_SIGNAL_TO_NOISE: "the noise is high enough to hide a tumour",
}


class RegionKind(StrEnum):
    BOX = "box"
    MASK = "mask"
    WHOLE_MASK = "whole-mask"


@dataclass(frozen=True)
class MeasurementSettings:
    region_kind: RegionKind
    threshold_percent: float | None
    """None for a whole mask."""
    timing: str

    @property
    def method(self) -> str:
        """Equal for two visits only if they were measured alike."""
        enhancement = [] if self.threshold_percent is None else [f"pe{self.threshold_percent:g}", self.timing]
        return "/".join([self.region_kind, *enhancement, f"v{METHOD_VERSION}"])


@dataclass(frozen=True)
class Measurement:
    settings: MeasurementSettings
    phases: Phases
    box: Box | None
    crop: Crop
    """Of the phases' grid."""
    tumour: Image
    """Boolean, on the crop."""
    diameter_mm: float
    volume_ml: float
    sphericity: float | None
    diameter_endpoints: FloatArray | None
    cautions: tuple[Caution, ...]
    shift_mm: FloatArray
    """The translation of the pre-contrast phase that corrected motion in the region."""

    def build_full_mask(self) -> Image:
        """Return the tumour on the whole grid of the phases."""
        voxels = np.zeros(self.phases.post.grid.shape, bool)
        voxels[self.crop] = self.tumour.voxels
        return Image(voxels, self.phases.post.grid)


class _Segmentation(NamedTuple):
    tumour: Image
    lesion: Image
    shift_mm: FloatArray
    cautions: tuple[Caution, ...]


def measure_tumour(
    phases: Phases, region: Box | Image, threshold_percent: float | None = DEFAULT_THRESHOLD_PERCENT
) -> Measurement:
    """Measure what enhances by `threshold_percent` inside `region`, or with None the whole of a mask."""
    grid = phases.post.grid
    box = region if isinstance(region, Box) else None
    if isinstance(region, Box):
        crop, inside = _rasterize_box(phases, region)
        region_kind = RegionKind.BOX
    else:
        crop = grid.find_crop(region.find_nonzero_bounds())
        inside = region.apply_crop(crop)
        region_kind = RegionKind.WHOLE_MASK if threshold_percent is None else RegionKind.MASK
    if region_kind is RegionKind.WHOLE_MASK:
        segmentation = _Segmentation(inside, inside, np.zeros(3), ())
    else:
        segmentation = _segment_region(phases, crop, inside, threshold_percent)
    tumour, lesion, shift_mm, signal_cautions = segmentation
    endpoints = find_longest_diameter(lesion) if lesion.voxels.any() else None
    shape_cautions = _list_shape_cautions(
        region_kind, inside, tumour, lesion, _is_cut_by_image(lesion, crop, grid.shape)
    )
    return Measurement(
        MeasurementSettings(region_kind, threshold_percent, phases.timing),
        phases,
        box,
        crop,
        tumour,
        diameter_mm=0.0 if endpoints is None else max(math.dist(*endpoints), float(grid.spacing_mm.min())),
        volume_ml=int(np.count_nonzero(tumour.voxels)) * grid.voxel_volume_ml,
        sphericity=compute_sphericity(tumour) if tumour.voxels.any() else None,
        diameter_endpoints=endpoints,
        cautions=(*signal_cautions, *shape_cautions),
        shift_mm=shift_mm,
    )


def crop_pre_contrast(pre: Image, post: Image, crop: Crop, shift_mm: FloatArray) -> Image:
    """Return `crop` of `pre`, translated by `shift_mm` to correct motion."""
    return (
        align_image(translate_image(pre, shift_mm), post.apply_crop(crop)) if shift_mm.any() else pre.apply_crop(crop)
    )


def require_same_signal_scale(phases: Phases) -> None:
    if Caution.DIFFERENT_SIGNAL_SCALES in phases.cautions:
        raise InputError(
            "The two phases are not on one signal scale: they differ in gain, or were normalised or subtracted, so "
            "their enhancement is meaningless. Use the images as they were acquired, or measure a whole mask on the "
            "post-contrast phase alone."
        )


def _rasterize_box(phases: Phases, box: Box) -> tuple[Crop, Image]:
    grid = phases.post.grid
    if not grid.contains_point(box.centre):
        ranges = zip("XYZ", grid.bounds.lower, grid.bounds.upper, strict=True)
        extent = ", ".join(f"{axis} {lower:.0f} to {upper:.0f}" for axis, lower, upper in ranges)
        raise InputError(f"The centre of the box is outside the image, which spans {extent} in LPS mm.")
    crop = grid.find_crop(box)
    crop_grid = grid.apply_crop(crop)
    inside = crop_grid.rasterize_box(box)
    if not inside.any():
        raise InputError("The box is smaller than a voxel. Its corners are in LPS mm.")
    return crop, Image(inside, crop_grid)


def _segment_region(phases: Phases, crop: Crop, region: Image, threshold_percent: float | None) -> _Segmentation:
    if phases.pre is None or threshold_percent is None:
        raise InputError("Segmenting needs a pre-contrast phase and a threshold. Without them, give a mask.")
    if not 0 < threshold_percent <= 1000:
        raise InputError(f"The enhancement threshold must be in (0, 1000] percent, got {threshold_percent:g}.")
    require_same_signal_scale(phases)
    _require_pre_contrast_coverage(phases, region)
    shift_mm = estimate_shift(phases.pre, phases.post, region.grid.bounds)
    post = phases.post.apply_crop(crop)
    pre = crop_pre_contrast(phases.pre, phases.post, crop, shift_mm)
    levels = estimate_signal_levels(phases.pre, phases.post, shift_mm)
    tumour = segment_tumour(pre.voxels, post.voxels, region, threshold_percent, levels.noise)
    lesion = extract_lesion(tumour)
    if has_lesion := lesion.voxels.any():
        rises = np.subtract(post.voxels, pre.voxels, dtype=np.float32)[tumour.voxels]
        is_noisy = np.median(rises) < _MIN_MEDIAN_RISE_TO_NOISE_RATIO * levels.noise
    else:
        is_noisy = _TYPICAL_TUMOUR_ENHANCEMENT * levels.tissue < MIN_RISE_TO_NOISE_RATIO * levels.noise
    conditions = {Caution.LOW_SIGNAL_TO_NOISE: is_noisy, Caution.LARGE_MOTION: math.hypot(*shift_mm) > _LARGE_SHIFT_MM}
    cautions = (*phases.cautions, *(caution for caution, is_met in conditions.items() if is_met))
    if not has_lesion and (cause := next(filter(None, map(_FALSE_ZERO_CAUSES.get, cautions)), None)):
        raise InputError(f"No enhancing tumour was found, but that cannot be reported as 0 mm: {cause}.")
    return _Segmentation(tumour, lesion, shift_mm, cautions)


def _require_pre_contrast_coverage(phases: Phases, region: Image) -> None:
    grid = phases.acquired_pre_grid
    if grid is None or grid.has_same_voxels(phases.post.grid):
        return
    # The tolerance is one voxel, because repositioning a slab slightly can uncover its last slice.
    indices = grid.convert_to_indices(region.grid.convert_to_points(np.argwhere(region.voxels)[:, ::-1]))
    if (indices < -1.5).any() or (indices > np.add(grid.size, 0.5)).any():
        raise InputError("The pre-contrast phase does not cover all of the region. Check the phases and the region.")


def _is_cut_by_image(lesion: Image, crop: Crop, shape: tuple[int, ...]) -> bool:
    return any(
        (extent.start == 0 and lesion.voxels.take(0, axis).any())
        or (extent.stop == shape[axis] and lesion.voxels.take(-1, axis).any())
        for axis, extent in enumerate(crop)
    )


def _list_shape_cautions(
    region_kind: RegionKind, region: Image, tumour: Image, lesion: Image, is_cut_by_image: bool
) -> tuple[Caution, ...]:
    if not (tumour_count := np.count_nonzero(tumour.voxels)):
        return (Caution.NO_ENHANCEMENT,)
    enhancing_proportion = tumour_count / np.count_nonzero(region.voxels)
    lesion_proportion = np.count_nonzero(tumour.voxels & lesion.voxels) / tumour_count
    conditions = {
        Caution.NO_MEASURABLE_LESION: not lesion.voxels.any(),
        Caution.MOSTLY_THIN: 0 < lesion_proportion < _MIN_LESION_PROPORTION,
        Caution.SEVERAL_FOCI: count_foci(lesion) > 1,
        Caution.CUT_BY_IMAGE: is_cut_by_image,
        Caution.CUT_BY_BOX: region_kind is RegionKind.BOX and _is_cut_by_region(lesion, region),
        Caution.MASK_MOSTLY_UNENHANCED: region_kind is RegionKind.MASK
        and enhancing_proportion < _MIN_ENHANCING_PROPORTION,
    }
    return tuple(caution for caution, is_met in conditions.items() if is_met)


def _is_cut_by_region(lesion: Image, region: Image) -> bool:
    """Return whether the border of `region` makes up much of the lesion's surface on any side."""
    for axis in range(3):
        voxels, inside = (np.moveaxis(image.voxels, axis, 0) for image in (lesion, region))
        cut_counts = np.count_nonzero(voxels[1:] & ~inside[:-1]), np.count_nonzero(voxels[:-1] & ~inside[1:])
        if max(cut_counts) > _MAX_BORDER_PROPORTION * np.count_nonzero(voxels.any(axis=0)):
            return True
    return False
