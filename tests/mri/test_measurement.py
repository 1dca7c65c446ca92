import math
from dataclasses import replace

import numpy as np
import pytest

from core.mri.cautions import Caution
from core.mri.example import EXAMPLE_BOX, build_example_study
from core.mri.geometry import Box, Grid, Image
from core.mri.measurement import measure_tumour
from core.mri.phases import Phases, select_phases
from core.mri.planes import Plane
from core.mri.shape import compute_sphericity, find_longest_diameter
from core.mri.study import Study, Volume
from core.mri.subtraction import build_subtraction
from core.reports.mri.overlay import draw_panels
from core.system.errors import InputError
from tests.support import mri
from tests.support.mri import BOX, CENTRE, build_grid, build_phases, draw_ellipsoid

ELLIPSOID_ML = 4 / 3 * math.pi * math.prod(mri.RADII_MM) / 1000
ELLIPSOID_SPHERICITY = 0.939  # From Thomsen's formula for the area.
GRIDS = {
    "isotropic": build_grid(spacing=(1, 1, 1), size=(48, 48, 48)),
    "anisotropic": build_grid(spacing=(0.6, 0.9, 2.5), size=(80, 50, 20)),
    "sagittal": build_grid(mri.SAGITTAL),
    "flipped": build_grid(mri.FLIPPED),
    "oblique": build_grid(mri.OBLIQUE, spacing=(0.8, 1, 2), size=(64, 52, 26)),
}


def measure_phantom(grid, region=BOX, tumour=None, percent=150, threshold_percent=70):
    return measure_tumour(Phases(*build_phases(grid, (0, percent), tumour), "1", "2"), region, threshold_percent)


def select_image_phases(*images):
    volumes = (Volume(str(number), "", image.grid, image.voxels.view) for number, image in enumerate(images, 1))
    return select_phases(Study(tuple(volumes)))


@pytest.mark.parametrize("grid", GRIDS.values(), ids=GRIDS)
def test_ellipsoid_has_its_analytic_size(grid):
    measurement = measure_phantom(grid)
    assert measurement.diameter_mm == pytest.approx(30, abs=2)
    assert measurement.volume_ml == pytest.approx(ELLIPSOID_ML, rel=0.02)
    assert measurement.sphericity == pytest.approx(ELLIPSOID_SPHERICITY, abs=0.05)
    assert measurement.cautions == ()
    assert np.array_equal(measurement.build_full_mask().voxels, draw_ellipsoid(grid))


def test_diameter_equals_brute_force_on_random_masks():
    grid = build_grid(mri.OBLIQUE, size=(12, 11, 10))
    for proportion in (0.01, 0.2, 0.9):
        voxels = np.random.default_rng(0).random(grid.shape) < proportion
        points = grid.convert_to_points(np.argwhere(voxels)[:, ::-1])
        expected = np.linalg.norm(points[:, None] - points, axis=2).max()
        assert math.dist(*find_longest_diameter(Image(voxels, grid))) == pytest.approx(expected)


def test_two_equal_spheres_have_the_analytic_sphericity():
    grid = GRIDS["isotropic"]
    voxels = draw_ellipsoid(grid, (8, 8, 8), CENTRE - 8) | draw_ellipsoid(grid, (8, 8, 8), CENTRE + 8)
    assert compute_sphericity(Image(voxels, grid)) == pytest.approx(2 ** (-1 / 3), abs=0.01)


def test_diameter_spans_foci_and_necrosis_but_not_vessels():
    grid = GRIDS["isotropic"]
    sphere, vessel = draw_ellipsoid(grid, (9, 9, 9)), draw_ellipsoid(grid, (40, 0.9, 0.9))
    rim = sphere & ~draw_ellipsoid(grid, (7.5, 7.5, 7.5))
    foci = np.any([draw_ellipsoid(grid, (5, 5, 5), np.add(CENTRE, (x, 0, 0))) for x in (-10, 10)], axis=0)
    assert measure_phantom(grid, tumour=sphere | vessel).diameter_mm == pytest.approx(18, abs=1.5)
    assert measure_phantom(grid, tumour=foci).diameter_mm == pytest.approx(30, abs=1.5)
    necrotic = measure_phantom(grid, tumour=rim)
    assert necrotic.diameter_mm == pytest.approx(18, abs=1.5)
    assert necrotic.volume_ml == pytest.approx(rim.sum() / 1000)
    vessel_only = measure_phantom(grid, tumour=vessel)
    assert (vessel_only.diameter_mm, vessel_only.cautions) == (0, (Caution.NO_MEASURABLE_LESION,))


@pytest.mark.parametrize(("surrounding_signal", "noise_level"), [(20, 8), (600, 8)], ids=["suppressed", "bright"])
def test_surrounding_fat_does_not_change_the_volume(surrounding_signal, noise_level):
    grid, generator = GRIDS["isotropic"], np.random.default_rng(0)
    pre, post = (
        Image(np.abs(generator.normal(np.where(draw_ellipsoid(grid), signal, surrounding_signal), noise_level)), grid)
        for signal in (200, 450)
    )
    measurement = measure_tumour(select_image_phases(pre, post), BOX)
    assert (measurement.volume_ml, measurement.cautions) == (pytest.approx(ELLIPSOID_ML, rel=0.02), ())


def test_threshold_and_region_decide_the_result_and_the_method():
    grid = build_grid()
    loose_mask = Image(draw_ellipsoid(grid, (18, 18, 18)), grid)
    below, above = (measure_phantom(grid, percent=60, threshold_percent=threshold) for threshold in (70, 50))
    masked, whole = (measure_phantom(grid, loose_mask, threshold_percent=threshold) for threshold in (70, None))
    assert (below.volume_ml, below.cautions) == (0, (Caution.NO_ENHANCEMENT,))
    assert masked.volume_ml == above.volume_ml == pytest.approx(ELLIPSOID_ML, rel=0.02)
    assert masked.cautions == (Caution.MASK_MOSTLY_UNENHANCED,)
    assert whole.diameter_mm == pytest.approx(36, abs=1)
    assert len({measurement.settings.method for measurement in (below, above, masked, whole)}) == 4


def test_open_rim_is_filled_and_doubtful_diameters_are_flagged():
    grid = GRIDS["isotropic"]
    rim = draw_ellipsoid(grid, (12, 12, 12)) & ~draw_ellipsoid(grid, (10.3, 10.3, 10.3))
    open_rim = rim & ~draw_ellipsoid(grid, (4, 4, 4), np.add(CENTRE, (11, 0, 0)))
    assert measure_phantom(grid, tumour=open_rim).diameter_mm == pytest.approx(24, abs=1.5)
    first, second = (draw_ellipsoid(grid, (4, 4, 4), CENTRE + offset) for offset in (-8, 8))
    assert measure_phantom(grid, tumour=first | second).cautions == (Caution.SEVERAL_FOCI,)
    assert measure_phantom(grid, tumour=first | draw_ellipsoid(grid, (17, 17, 0.9))).cautions == (Caution.MOSTLY_THIN,)


def test_motion_is_corrected_and_a_complete_response_stays_zero():
    phases = select_phases(build_example_study(0.45))
    moved = replace(phases, pre=Image(np.roll(phases.pre.voxels, (1, -3, 2), (0, 1, 2)), phases.pre.grid))
    expected, measurement = (measure_tumour(item, EXAMPLE_BOX) for item in (phases, moved))
    assert not expected.shift_mm.any()
    assert measurement.shift_mm == pytest.approx((-2.5, 3.75, -2), abs=0.3)
    assert measurement.volume_ml == pytest.approx(expected.volume_ml, rel=0.03)
    assert measurement.cautions == (Caution.LARGE_MOTION,)
    assert measure_tumour(moved, Box((-100, -80, -22), (-32, -14, 26))).volume_ml == 0


def test_gain_change_is_refused_unless_the_mask_is_measured_whole():
    pre, post = build_phases(build_grid())
    phases = select_image_phases(pre, Image(post.voxels * 1.3, post.grid))
    assert measure_tumour(phases, Image(draw_ellipsoid(post.grid), post.grid), None).volume_ml > 0
    with pytest.raises(InputError, match="not on one signal scale"):
        measure_tumour(phases, BOX)


def test_noise_is_flagged_and_never_gives_zero():
    grid = GRIDS["isotropic"]
    measurement = measure_tumour(Phases(*build_phases(grid, noise_level=80), "1", "2"), BOX)
    assert Caution.LOW_SIGNAL_TO_NOISE in measurement.cautions
    with pytest.raises(InputError, match="noise is high"):
        measure_tumour(Phases(*build_phases(grid, (0, 80), noise_level=200), "1", "2"), BOX)


def test_region_outside_the_pre_contrast_phase_is_refused():
    [post] = build_phases(grid := build_grid(), [150])
    [pre] = build_phases(Grid(grid.size, grid.origin + 9 * grid.axes[:, 2], grid.axes), [0])
    with pytest.raises(InputError, match="does not cover"):
        measure_tumour(select_image_phases(pre, post), BOX)


def test_cut_tumour_is_flagged():
    assert measure_phantom(build_grid(), Box(BOX.lower, (CENTRE[0] + 5, *BOX.upper[1:]))).cautions == (
        Caution.CUT_BY_BOX,
    )
    assert measure_phantom(build_grid(size=(48, 48, 6))).cautions == (Caution.CUT_BY_IMAGE,)


@pytest.mark.parametrize(
    ("coordinates", "expected"),
    [
        ((500, 500, 500, 520, 520, 520), "outside the image"),
        ((*(CENTRE + 0.01), *(CENTRE + 0.02)), "smaller than a voxel"),
        ((0, 0, 0, 0, 5, 5), "box is empty"),
        ((0, 0, 0, 5, 5, math.nan), "six finite numbers"),
    ],
)
def test_invalid_box_is_refused(coordinates, expected):
    with pytest.raises(InputError, match=expected):
        measure_phantom(build_grid(), Box.from_corners(*coordinates))


@pytest.mark.parametrize("plane", Plane)
def test_displayed_lesion_position_round_trips_to_a_box(plane):
    grid, centre = GRIDS["oblique"], CENTRE + np.array([9, -9, 9])  # Left, anterior and superior.
    phases = build_phases(grid, tumour=draw_ellipsoid(grid, (6, 6, 6), centre))
    subtraction = build_subtraction(*phases)
    pixels = subtraction.get_pixels(plane, None)
    positions = (np.argwhere(pixels > 128)[:, ::-1] + 0.5) / pixels.shape[::-1]
    x, y = positions.mean(axis=0)
    assert plane.edge_letters[int(x > 0.5)] in "LAS" and plane.edge_letters[2 + int(y > 0.5)] in "LAS"

    rectangle = [*positions.min(axis=0), *positions.max(axis=0)]
    box = subtraction.convert_to_box(plane, rectangle, None, None)
    assert box.centre == pytest.approx(centre, abs=1.5)
    assert 12 < np.subtract(box.upper, box.lower)[plane.value[2]] < 26
    assert subtraction.convert_to_rectangle(plane, box) == pytest.approx(rectangle, abs=0.01)

    panel = np.array(draw_panels(measure_tumour(Phases(*phases, "1", "2"), BOX))[plane]).astype(int)
    outline_y, outline_x = np.argwhere(panel[..., 0] > panel[..., 2] + 100).mean(axis=0) / len(panel)
    assert (outline_x > 0.5, outline_y > 0.5) == (x > 0.5, y > 0.5)
