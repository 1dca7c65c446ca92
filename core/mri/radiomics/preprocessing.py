"""Checks, resamples and normalises the tumour before its features are computed."""

from dataclasses import dataclass

import numpy as np
from scipy.ndimage import distance_transform_edt, find_objects

from core.mri.geometry import Box, Crop, Grid, Image
from core.mri.itk_images import resample_image
from core.mri.measurement import Measurement, crop_pre_contrast, require_same_signal_scale
from core.mri.radiomics.settings import BIN_COUNT, IVH_BIN_COUNT, SPACING_MM, UnsuitableTumourError
from core.system.arrays import BoolArray, FloatArray

MIN_VOXEL_COUNT = 64
MIN_EXTENT_VOXELS = 3
MAX_BOUNDING_BOX_VOXELS = 4_000_000
MAX_GREY_LEVEL_COUNT = 256
_MAX_TOP_BIN_FRACTION = 0.1
_MARGIN_MM = 6.2
"""The radius of the 1 mL sphere over which the intensity peaks are averaged."""


@dataclass(frozen=True, eq=False)
class PreparedTumour:
    image: Image
    mask: BoolArray
    bin_count: int
    ivh_bin_count: int


def prepare_mri_tumour(measurement: Measurement) -> PreparedTumour:
    """Resample the post-contrast phase along the patient's axes, and divide it by the tumour's median signal.

    The median is the pre-contrast one where that phase exists, so that intensities express enhancement.
    """
    tumour, phases = measurement.tumour, measurement.phases
    require_same_signal_scale(phases)
    _check_tumour(tumour.voxels, phases.post.voxels[measurement.crop])
    grid = _build_isotropic_grid(tumour)
    image = resample_image(_crop_to_finite(phases.post, grid.bounds), grid, outside_value=np.nan)
    is_known = np.isfinite(image.voxels)
    mask = (resample_image(tumour, grid).voxels >= 0.5) & is_known
    _check_mask_size(mask, f" after resampling to {SPACING_MM} mm")
    if phases.pre is None:
        signal = image.voxels[mask]
    else:
        signal = crop_pre_contrast(phases.pre, phases.post, measurement.crop, measurement.shift_mm).voxels[
            tumour.voxels
        ]
    if not (median := float(np.nanmedian(signal))) > 0:
        raise UnsuitableTumourError(f"Radiomics need a positive median signal in the tumour, got {median:g}.")
    crop = _find_nonzero_crop(is_known)
    normalized = _fill_unknown_voxels(Image(image.voxels.astype(float) / median, grid).apply_crop(crop))
    _check_saturation(normalized.voxels[mask[crop]], IVH_BIN_COUNT)
    return PreparedTumour(normalized, mask[crop], BIN_COUNT, IVH_BIN_COUNT)


def prepare_unprocessed_tumour(measurement: Measurement) -> PreparedTumour:
    post, mask = measurement.phases.post, measurement.build_full_mask()
    _check_tumour(measurement.tumour.voxels, post.voxels[measurement.crop])
    _check_mask_size(measurement.tumour.voxels)
    intensities = post.voxels[mask.voxels].astype(float)
    if (intensities % 1).any() or np.ptp(intensities) >= MAX_GREY_LEVEL_COUNT:
        raise UnsuitableTumourError(
            f"The preset unprocessed needs integer intensities of at most {MAX_GREY_LEVEL_COUNT} levels, got "
            f"{intensities.min():g} to {intensities.max():g}. Use the preset mri."
        )
    level_count = int(np.ptp(intensities)) + 1
    crop = post.grid.find_crop(Box.from_points(mask.find_nonzero_bounds().corners, _MARGIN_MM))
    _check_bounding_box(_count_extents(measurement.tumour.voxels))
    _check_saturation(intensities, level_count)
    image = _fill_unknown_voxels(Image(post.voxels[crop].astype(float), post.grid.apply_crop(crop)))
    return PreparedTumour(image, mask.voxels[crop], level_count, level_count)


def _check_tumour(mask: BoolArray, post_voxels: FloatArray) -> None:
    """Check the original voxels, since interpolation would give one slice a depth and a flat signal a texture."""
    if not mask.any():
        raise UnsuitableTumourError("No tumour enhances, so there are no radiomics.")
    if _count_extents(mask).min() < 2:
        raise UnsuitableTumourError("The tumour is one voxel thick, and 3-D radiomics need at least two slices of it.")
    intensities = post_voxels[mask]
    if not np.isfinite(intensities).all():
        raise UnsuitableTumourError("The image has NaN or infinite values in the tumour, so there are no radiomics.")
    if intensities.min() == intensities.max():
        raise UnsuitableTumourError("Every voxel of the tumour has the same intensity, so it has no texture.")


def _check_mask_size(mask: BoolArray, qualifier: str = "") -> None:
    if (voxel_count := np.count_nonzero(mask)) < MIN_VOXEL_COUNT:
        raise UnsuitableTumourError(
            f"The tumour is too small for radiomics: {voxel_count} voxels{qualifier}. The minimum is {MIN_VOXEL_COUNT}."
        )
    if (extent := _count_extents(mask).min()) < MIN_EXTENT_VOXELS:
        raise UnsuitableTumourError(
            f"The tumour is too thin for radiomics: {extent} voxels{qualifier}. The minimum is {MIN_EXTENT_VOXELS}."
        )


def _check_saturation(intensities: FloatArray, bin_count: int) -> None:
    """Z-Rad raises ValueError if no bin of the intensity-volume histogram has a volume fraction of 10% or less."""
    fraction = np.mean(intensities >= intensities.max() - np.ptp(intensities) / bin_count)
    if fraction > _MAX_TOP_BIN_FRACTION:
        raise UnsuitableTumourError(
            f"The signal is saturated: {fraction:.0%} of the tumour has its highest intensity, and radiomics need "
            f"{_MAX_TOP_BIN_FRACTION:.0%} or less. Export the images without windowing."
        )


def _crop_to_finite(image: Image, box: Box) -> Image:
    """Replace infinities with NaN, since ITK would clamp them to the largest float32."""
    image = image.apply_crop(image.grid.find_crop(box))
    return Image(np.where(np.isfinite(image.voxels), image.voxels, np.nan), image.grid)


def _fill_unknown_voxels(image: Image) -> Image:
    """Give each non-finite voxel its nearest finite value. The intensity peaks average voxels outside the tumour."""
    if not (is_unknown := ~np.isfinite(image.voxels)).any():
        return image
    indices = distance_transform_edt(is_unknown, return_distances=False, return_indices=True)
    return Image(image.voxels[*indices], image.grid)


def _check_bounding_box(extents: FloatArray) -> None:
    if (voxel_count := extents.prod()) > MAX_BOUNDING_BOX_VOXELS:
        raise UnsuitableTumourError(
            f"The tumour is too large for radiomics: its bounding box has {voxel_count:,.0f} voxels, and the limit is "
            f"{MAX_BOUNDING_BOX_VOXELS:,}. Check that the region holds only the tumour."
        )


def _build_isotropic_grid(tumour: Image) -> Grid:
    """Return a grid that is centred on the tumour, so that the features do not vary with the box around it."""
    bounds = Box.from_points(tumour.grid.convert_to_points(np.argwhere(tumour.voxels)[:, ::-1]))
    extents_mm = np.subtract(bounds.upper, bounds.lower) + np.abs(tumour.grid.axes).sum(axis=1)
    extents = np.floor(extents_mm / SPACING_MM + 0.501)  # The excess keeps header rounding from deciding a tie.
    _check_bounding_box(extents)
    size = extents.astype(int) + 2 * int(_MARGIN_MM / SPACING_MM)
    return Grid(tuple(size.tolist()), bounds.centre - (size - 1) / 2 * SPACING_MM, np.eye(3) * SPACING_MM)


def _count_extents(mask: BoolArray) -> FloatArray:
    return np.array([axis.stop - axis.start for axis in _find_nonzero_crop(mask)])


def _find_nonzero_crop(mask: BoolArray) -> Crop:
    return find_objects(mask.view(np.uint8))[0]
