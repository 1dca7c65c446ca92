import shutil

import pytest

from core.slides import Slide, Tiling
from core.slides.discovery import list_slides, resolve_slide_path
from core.slides.sources import ScaleOptions, get_slide_name, resolve_slides
from core.slides.tiling import find_candidate_tiles
from core.system.errors import InputError
from tests.support.dicom_slides import write_series
from tests.support.slide_images import create_tumour_image, paste_on_glass


@pytest.fixture(scope="module")
def image():
    return create_tumour_image((512, 512))


def test_series_is_one_slide(tmp_path, image):
    single = write_series(tmp_path / "a", image)
    first, second = (write_series(tmp_path / "b", image, number, prefix=f"s{number}") for number in (2, 3))
    (tmp_path / "b" / "mri.dcm").write_bytes(bytes(128) + b"DICM")
    assert list_slides(tmp_path) == ["a/level-0.dcm", "b/s2-0.dcm", "b/s3-0.dcm"]
    paths = resolve_slides([*reversed(single), tmp_path / "a", tmp_path / "b"])
    assert paths == [single[0], first[0], second[0]]
    assert list(map(get_slide_name, paths)) == ["a", "b-s2-0", "b-s3-0"]
    assert ScaleOptions().open_slide(tmp_path / "a").mpp == 0.5
    with pytest.raises(InputError, match="2 DICOM slides"):
        ScaleOptions().open_slide(tmp_path / "b")


def test_digest_covers_every_file_but_no_name(tmp_path, image):
    level0, level1 = write_series(tmp_path, image)
    digest = Slide(level1).digest
    level0 = level0.rename(tmp_path / "z")
    assert Slide(level0).digest == Slide(level1).digest == digest
    level0.write_bytes(level0.read_bytes()[:-500] + bytes(100) + level0.read_bytes()[-400:])
    assert Slide(level1).digest != digest


def test_series_with_file_outside_root_is_rejected(tmp_path, image):
    level0, level1 = write_series(tmp_path / "outside", image)
    (root := tmp_path / "root").mkdir()
    shutil.copy(level1, root)
    (root / "link").symlink_to(level0)
    with pytest.raises(InputError, match="not inside"):
        resolve_slide_path(root, level1.name)


@pytest.mark.parametrize("side_px", [512, 1024])
def test_wrong_photometric_interpretation_is_rejected(tmp_path, image, side_px):
    image = paste_on_glass((side_px, side_px), (image, (0, 0)))
    assert len(find_candidate_tiles(Slide(write_series(tmp_path, image)[0]), Tiling())) >= 4
    with pytest.raises(InputError, match="another colour space"):
        find_candidate_tiles(Slide(write_series(tmp_path, image, photometric="RGB")[0]), Tiling())
