import numpy as np
import pytest
import tifffile

from core.slides import Slide, UnknownScaleError
from core.slides.slide import UnreadableRegionError
from core.system.errors import InputError
from tests.support.slide_images import corrupt_tile, create_tumour_image, write_pyramid


@pytest.fixture(scope="module")
def image():
    return create_tumour_image((600, 520))


@pytest.mark.parametrize("compression", ["webp", "png"])
def test_codec_unknown_to_openslide_gives_same_pixels(tmp_path, image, compression):
    slide = Slide(write_pyramid(tmp_path / "slide.tiff", image, compression=compression))
    expected = Slide(write_pyramid(tmp_path / "expected.tiff", image, compression="zlib"))
    assert (slide.mpp, slide.size, slide.downsamples) == (0.5, (600, 520), (1, 4))
    for box, size in [((200, 230, 500, 400), (500, 400)), ((-8, -8, 640, 640), (160, 160)), ((700, 0, 9, 9), (9, 9))]:
        assert slide.read_region(box, size).tobytes() == expected.read_region(box, size).tobytes()


def test_corrupt_tile_affects_only_its_region(tmp_path, image):
    path = write_pyramid(tmp_path / "slide.tiff", image, compression="webp")
    corrupt_tile(path, 0)
    slide = Slide(path)
    with pytest.raises(UnreadableRegionError):
        slide.read_region((0, 0, 99, 99), (99, 99))
    assert slide.read_region((300, 0, 99, 99), (99, 99)).tobytes() == image.crop((300, 0, 399, 99)).tobytes()


@pytest.mark.parametrize("planar_config", ["contig", "separate"])
def test_ome_sub_ifd_pyramid_is_used(tmp_path, image, planar_config):
    options = {"tile": (256, 256), "photometric": "rgb", "planarconfig": planar_config}
    levels = [
        np.moveaxis(level, 2, 0 if planar_config == "separate" else 2)
        for level in map(np.asarray, (image, image.reduce(4)))
    ]
    with tifffile.TiffWriter(tmp_path / "slide.ome.tif") as tiff:
        tiff.write(levels[0], subifds=1, metadata={"PhysicalSizeX": 0.25, "PhysicalSizeY": 0.25}, **options)
        tiff.write(levels[1], subfiletype=1, **options)
    slide = Slide(tmp_path / "slide.ome.tif")
    assert (slide.mpp, slide.downsamples) == (0.25, (1, 4))
    for expected in (image, image.reduce(4)):
        assert slide.read_region((0, 0, *image.size), expected.size).tobytes() == expected.tobytes()


@pytest.mark.parametrize("tile", [(256, 256), None])
@pytest.mark.parametrize(("size", "unit"), [(0.25, "µm"), (250, "nm"), (0.00025, "mm"), (1, "pixel")])
def test_ome_scale_is_read_in_its_unit(tmp_path, image, tile, size, unit):
    metadata = {f"PhysicalSize{axis}{suffix}": value for axis in "XY" for suffix, value in (("", size), ("Unit", unit))}
    tifffile.imwrite(tmp_path / "slide.ome.tif", np.asarray(image), tile=tile, metadata=metadata)
    slide = Slide(tmp_path / "slide.ome.tif")
    if unit == "pixel":
        with pytest.raises(UnknownScaleError):
            _ = slide.mpp
    else:
        assert slide.mpp == pytest.approx(0.25)


def write_slide_with_tag(path, image, compression, level, tag_name, value):
    write_pyramid(path, image, compression=compression)
    with tifffile.TiffFile(path, mode="r+") as tiff:
        tiff.pages[level].tags[tag_name].overwrite(value)
    return path


def test_corrupt_tile_width_is_refused_before_openslide_allocates_a_tile(tmp_path, image):
    with pytest.raises(InputError, match="stored tiles of 2,147,483,647 × 256"):
        Slide(write_slide_with_tag(tmp_path / "slide.tiff", image, "jpeg", 0, "TileWidth", 2**31 - 1))


def test_level_with_a_tile_length_of_zero_is_ignored(tmp_path, image):
    assert Slide(write_slide_with_tag(tmp_path / "slide.tiff", image, "webp", 1, "TileLength", 0)).downsamples == (1,)
