import csv
from dataclasses import replace
from importlib.util import find_spec

import numpy as np
import pytest

from core.mri.cautions import Caution
from core.mri.geometry import Box, Image
from core.mri.measurement import measure_tumour
from core.mri.phases import Phases, select_phases, select_single_phase
from core.mri.radiomics import preprocessing
from core.mri.radiomics.features import extract_radiomics
from core.mri.radiomics.settings import Preset, UnsuitableTumourError
from core.mri.readers import open_study, read_mask
from core.system.errors import InputError
from tests.support import mri
from tests.support.commands import run_command

pytestmark = pytest.mark.skipif(not find_spec("zrad"), reason="needs the extra radiomics")

FEATURE_COUNT = 169
ISOTROPIC_GRID = mri.build_grid(spacing=(1, 1, 1), size=(24, 24, 24))


def build_textured_phases(grid, gain=1):
    """Return an ellipsoid that enhances by 150% on average, with a texture that is fixed in patient coordinates."""
    offsets = grid.convert_to_points(np.moveaxis(np.indices(grid.shape)[::-1], 0, -1)) - mri.CENTRE
    post = 200 + mri.draw_ellipsoid(grid) * (300 + 100 * np.sin(offsets / 3).prod(axis=-1))
    return Phases(Image(np.full(grid.shape, 200.0 * gain), grid), Image(post * gain, grid), "1", "2")


def measure_whole_mask(mask, voxels=None, grid=ISOTROPIC_GRID):
    voxels = np.random.default_rng(0).integers(100, 900, grid.shape) if voxels is None else voxels
    return measure_tumour(Phases(None, Image(voxels, grid), None, "1"), Image(mask, grid), None)


def draw_cuboid(*extents):
    mask = np.zeros(ISOTROPIC_GRID.shape, bool)
    mask[tuple(slice(4, 4 + extent) for extent in extents)] = True
    return mask


def test_every_feature_of_the_digital_phantom_is_within_the_ibsi_tolerance(shared_data, tmp_path):
    directory, options = shared_data / "ibsi", ["--radiomics", "--radiomics-preset", "unprocessed", "--out", tmp_path]
    run_command("mri", "measure", directory / "phantom.nii.gz", "--mask", directory / "mask.nii.gz", *options)
    [row] = csv.DictReader((tmp_path / "measurements.csv").read_text().splitlines())
    features = {name.removeprefix("ibsi_"): float(value) for name, value in row.items() if name.startswith("ibsi_")}
    reference_lines = (directory / "reference-values.csv").read_text("utf-8-sig").splitlines()
    references = {reference["tag"]: reference for reference in csv.DictReader(reference_lines)}
    assert len(features) == FEATURE_COUNT
    for tag, value in features.items():
        expected, tolerance = float(references[tag]["reference value"]), float(references[tag]["tolerance"])
        # The reference values have three significant digits, and many have a tolerance of 0.
        assert float(f"{value:.3g}") == pytest.approx(expected, abs=tolerance + 1e-12, rel=0), tag


def test_public_studies_have_every_feature(shared_data):
    with open_study(shared_data / "mri" / "duke-001.zip") as study:
        duke = measure_tumour(select_phases(study), Box.from_corners(58.3, 11.1, -26.4, 85.7, 40.8, -0.1))
    with open_study(shared_data / "mri" / "breast1_image.nrrd") as study:
        phases = select_single_phase(study)
    single_phase = measure_tumour(phases, read_mask(shared_data / "mri" / "breast1_label.nrrd", phases.post.grid), None)
    results = [extract_radiomics(duke), extract_radiomics(single_phase)]
    assert [sum(value is not None for value in result.features.values()) for result in results] == [FEATURE_COUNT] * 2
    assert results[0].features["morph_pca_maj_axis"] == pytest.approx(27.6, rel=0.1)
    assert results[1].settings == "1mm/post-median/fbn32/whole-mask/early/v1.2"


def test_features_do_not_depend_on_the_gain_the_box_or_the_order_of_axes():
    grid = mri.build_grid()
    phases = build_textured_phases(grid)
    expected = extract_radiomics(measure_tumour(phases, mri.BOX))
    assert expected.settings == "1mm/pre-median/fbn32/pe70/early/v1.2"
    assert expected.features["stat_median"] == pytest.approx(2.5, rel=0.02)

    reordered_grid = type(grid)(grid.size[::-1], grid.origin, grid.axes[:, ::-1])
    pre, post = (Image(8 * image.voxels.T, reordered_grid) for image in (phases.pre, phases.post))
    result = extract_radiomics(measure_tumour(Phases(pre, post, "1", "2"), Box.from_points(mri.BOX.corners, 3.3)))
    assert result.features == pytest.approx(expected.features, rel=1e-4)


@pytest.mark.parametrize("direction", [mri.SAGITTAL, mri.OBLIQUE])
def test_shape_is_recovered_from_anisotropic_voxels(direction):
    phases = build_textured_phases(mri.build_grid(direction, (0.8, 0.8, 2), (56, 56, 24)))
    features = extract_radiomics(measure_tumour(phases, mri.BOX)).features
    axes_mm = [features[f"morph_pca_{name}_axis"] for name in ("maj", "min", "least")]
    assert axes_mm == pytest.approx(4 * np.array(mri.RADII_MM) / 5**0.5, rel=0.04)
    assert features["morph_volume"] == pytest.approx(4 / 3 * np.pi * np.prod(mri.RADII_MM), rel=0.04)


def test_normalization_uses_the_motion_corrected_pre_contrast_phase():
    tumour = draw_cuboid(6, 6, 6)
    measurement = measure_whole_mask(tumour, np.random.default_rng(0).integers(740, 761, tumour.shape))
    pre = Image(np.roll(np.where(tumour, 300.0, 100.0), 4, axis=2), ISOTROPIC_GRID)
    phases = replace(measurement.phases, pre=pre)
    features = extract_radiomics(replace(measurement, phases=phases, shift_mm=np.array([-4.0, 0, 0]))).features
    assert features["stat_median"] == pytest.approx(2.5, rel=0.01)


@pytest.mark.parametrize(
    ("direction", "neighbour", "preset"),
    [(mri.OBLIQUE, 500, Preset.MRI), (mri.AXIAL, np.inf, Preset.MRI), (mri.AXIAL, np.nan, Preset.UNPROCESSED)],
    ids=["border of an oblique image", "infinite neighbour", "NaN neighbour"],
)
def test_intensity_peaks_are_not_biased_by_unknown_voxels(direction, neighbour, preset):
    grid = mri.build_grid(direction, (1, 1, 1), ISOTROPIC_GRID.size)
    voxels = np.random.default_rng(0).integers(495, 506, grid.shape).astype(float)
    voxels[0, 6, 6], voxels[0, 2, 6] = 600, neighbour
    mask = np.roll(draw_cuboid(8, 8, 8), -4, axis=0)
    features = extract_radiomics(measure_whole_mask(mask, voxels, grid), preset).features
    peaks = [features["loc_peak_loc"], features["loc_peak_glob"]]
    assert peaks == pytest.approx([features["stat_median"]] * 2, rel=0.02)


@pytest.mark.parametrize("preset", Preset)
def test_saturated_tumour_is_refused(preset):
    voxels = np.random.default_rng(0).integers(100, 300, ISOTROPIC_GRID.shape).clip(max=255)
    with pytest.raises(UnsuitableTumourError, match="saturated"):
        extract_radiomics(measure_whole_mask(draw_cuboid(8, 8, 8), voxels), preset)


def test_pre_contrast_phase_on_another_scale_is_not_used_for_normalization():
    measurement = measure_whole_mask(draw_cuboid(8, 8, 8))
    phases = replace(measurement.phases, pre=measurement.phases.post, cautions=(Caution.DIFFERENT_SIGNAL_SCALES,))
    with pytest.raises(InputError, match="not on one signal scale"):
        extract_radiomics(replace(measurement, phases=phases))


def test_mask_with_equal_principal_axes_has_every_feature():
    features = extract_radiomics(measure_whole_mask(draw_cuboid(8, 8, 8))).features
    assert None not in features.values()
    assert (features["morph_vol_approx"], features["morph_pca_flatness"]) == (512, 1)


@pytest.mark.parametrize(
    ("extents", "intensity", "expected"),
    [
        ((3, 3, 3), None, "too small for radiomics: 27 voxels"),
        ((1, 12, 12), None, "one voxel thick"),
        ((12, 2, 12), None, "too thin"),
        ((8, 8, 8), 5.0, "same intensity"),
        ((8, 8, 8), np.nan, "NaN or infinite"),
        ((8, 8, 8), -np.arange(24.0), "positive median"),
        ((12, 12, 12), None, "too large"),
    ],
)
def test_unsuitable_tumour_is_refused(monkeypatch, extents, intensity, expected):
    monkeypatch.setattr(preprocessing, "MAX_BOUNDING_BOX_VOXELS", 1000)
    voxels = None if intensity is None else np.full(ISOTROPIC_GRID.shape, intensity)
    with pytest.raises(UnsuitableTumourError, match=expected):
        extract_radiomics(measure_whole_mask(draw_cuboid(*extents), voxels))


def test_unprocessed_preset_refuses_the_intensity_range_of_mri():
    with pytest.raises(UnsuitableTumourError, match="at most 256 levels"):
        extract_radiomics(measure_whole_mask(draw_cuboid(8, 8, 8)), Preset.UNPROCESSED)
