from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import tifffile
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image

from core.slides import Slide, Tiling, UnknownScaleError
from core.slides.slide import UnreadableRegionError
from core.system.errors import InputError
from tests.support.slide_images import (
    corrupt_tile,
    create_stroma_image,
    paste_on_glass,
    write_large_pyramid,
    write_pyramid,
)


@pytest.mark.parametrize(
    ("tags", "problem"),
    [({}, "does not record"), ({"resolution": (72, 72), "resolutionunit": "INCH"}, "352.8")],
)
def test_missing_or_implausible_scale_requires_mpp(tmp_path, tags, problem):
    path = write_pyramid(tmp_path / "s.tiff", create_stroma_image((512, 512)), mpp=None, **tags)
    with pytest.raises(UnknownScaleError, match=f"{problem}.*--mpp"):
        _ = Slide(path).mpp
    assert Slide(path, 0.25).mpp == 0.25


@pytest.mark.parametrize("mpp", [0, -1, 264.6, float("nan"), float("inf")])
def test_mpp_out_of_range_is_rejected(tmp_path, mpp):
    with pytest.raises(InputError, match="--mpp must be from"):
        Slide(write_pyramid(tmp_path / "s.tiff", create_stroma_image((512, 512))), mpp)


@pytest.mark.parametrize("slide_mpp", [0.25, 0.265, 0.5])
@pytest.mark.parametrize("tile_mpp", [0.25, 0.5, 1.0])
def test_physical_tile_size_is_independent_of_slide_scale(tmp_path, slide_mpp, tile_mpp):
    bar = Image.new("RGB", (round(40 / slide_mpp), 1200))
    image = paste_on_glass((1599, 1199), (bar, (round(10 / slide_mpp), 0)))
    slide = Slide(write_pyramid(tmp_path / "s.tiff", image, slide_mpp))
    assert 3.99 < slide.downsamples[1] < 4
    size = Tiling(224, tile_mpp).compute_level0_size(slide)
    dark_columns = np.flatnonzero(np.asarray(slide.read_region((0, 0, size, size), (224, 224)))[100, :, 0] < 122)
    assert dark_columns[0] == pytest.approx(10 / tile_mpp, abs=1)
    assert len(dark_columns) == pytest.approx(40 / tile_mpp, abs=1)


@pytest.mark.parametrize("extension", ["tiff", "png"])
def test_read_region_returns_requested_box_at_any_scale(tmp_path, extension):
    y, x = np.mgrid[:1500, :2500] // 10
    ramps, path = Image.fromarray(np.dstack([x, y, x * 0]).astype(np.uint8)), tmp_path / f"ramps.{extension}"
    if extension == "png":
        ramps.save(path)
    else:
        write_pyramid(path, ramps, downsamples=(), compression="zlib")
    slide = Slide(path)

    @settings(max_examples=20, deadline=None, derandomize=True)
    @given(st.integers(0, 200), st.integers(0, 700), st.sampled_from([90, 777, 2300]), st.integers(8, 200))
    def check_region(left, top, width, output_width):
        region = np.asarray(slide.read_region((left, top, width, 700), (output_width, 20)), float)
        expected_x = left + (np.arange(output_width) + 0.5) * width / output_width
        assert region[10, 1:-1, 0] == pytest.approx(expected_x[1:-1] / 10 - 0.45, abs=3)
        assert region[10, 0, 1] == pytest.approx((top + 10.5 * 35) / 10, abs=2)

    check_region()


def test_unscanned_and_outside_areas_are_white(tmp_path):
    image = Image.new("RGBA", (600, 300))
    image.paste(create_stroma_image((300, 300)))
    image.save(tmp_path / "s.png")
    region = np.asarray(Slide(tmp_path / "s.png").read_region((200, 200, 224, 224), (224, 224)))
    assert (region[:, 100:] == 255).all() and (region[100:] == 255).all()
    assert region[:100, :100, 1].mean() < 200


def test_corrupt_tile_does_not_affect_other_reads(tmp_path):
    path = write_pyramid(tmp_path / "s.tiff", create_stroma_image((1024, 256)))
    corrupt_tile(path, 1)
    slide = Slide(path)

    def is_readable(column):
        try:
            return bool(slide.read_region((column * 256, 0, 256, 256), (256, 256)))
        except UnreadableRegionError:
            return False

    with ThreadPoolExecutor(4) as executor:
        assert list(executor.map(is_readable, [0, 1, 2, 3] * 25)) == [True, False, True, True] * 25
    column_stds = np.asarray(slide.read_region((0, 0, 1024, 256), (1024, 256), fill_unreadable=True)).std(axis=(0, 2))
    assert not column_stds[256:512].any() and column_stds[:256].all() and column_stds[512:].all()


@pytest.mark.parametrize("extension", ["tiff", "png", "jpg"])
@pytest.mark.parametrize("kept_fraction", [0, 0.01, 0.5])
def test_truncated_file_is_rejected(tmp_path, extension, kept_fraction):
    path, image = tmp_path / f"s.{extension}", create_stroma_image((1024, 1024))
    if extension == "tiff":
        write_pyramid(path, image, downsamples=())
    else:
        image.save(path)
    path.write_bytes(path.read_bytes()[: int(kept_fraction * path.stat().st_size)])
    with pytest.raises(InputError, match="truncated"):
        Slide(path).read_thumbnail(100, 100)


def test_non_slide_and_missing_files_are_rejected(tmp_path):
    (tmp_path / "notes.svs").write_text("not a slide")
    with pytest.raises(InputError, match="not a slide"):
        Slide(tmp_path / "notes.svs")
    with pytest.raises(InputError, match="does not exist"):
        Slide(tmp_path / "absent.svs")


@pytest.mark.parametrize(("is_tiled", "message"), [(True, "500,000 a side"), (False, "170,000,000 pixels")])
def test_oversized_dimensions_are_rejected_on_open(tmp_path, is_tiled, message):
    path = tmp_path / "s.tiff"
    if is_tiled:
        write_large_pyramid(path, 256, (0, 0, 1, 1), downsamples=(1,))
    else:
        create_stroma_image((256, 256)).save(path)
    with tifffile.TiffFile(path, mode="r+") as tiff:
        tags = tiff.pages[0].tags
        tags["ImageWidth"].overwrite(800_000, dtype=4)
        for name in ("TileOffsets", "TileByteCounts") if is_tiled else ():
            tags[name].overwrite(tags[name].value * (800_000 // 256))
    with pytest.raises(InputError, match=message):
        Slide(path)
