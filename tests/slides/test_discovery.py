import pytest

from core.slides.discovery import list_slides, resolve_slide_path
from core.system.errors import InputError
from tests.support.slide_images import paste_on_glass, write_pyramid


def test_paths_outside_root_are_rejected(tmp_path):
    root = tmp_path / "slides"
    (root / "2026").mkdir(parents=True)
    inside = write_pyramid(root / "2026" / "a.tiff", paste_on_glass((300, 300)))
    outside = write_pyramid(tmp_path / "outside.tiff", paste_on_glass((300, 300)))
    (root / "link.tiff").symlink_to(outside)
    (root / "linked").symlink_to(tmp_path)
    assert list_slides(root) == ["2026/a.tiff"] and resolve_slide_path(root, "2026/a.tiff") == inside
    (root / "index.vms").write_text(
        "[Virtual Microscope Specimen]\nNoLayers=1\nNoJpegColumns=1\nNoJpegRows=1\nImageFile=../outside.tiff\n"
    )
    for name in ("../outside.tiff", str(outside), "link.tiff", "linked/outside.tiff", "index.vms"):
        with pytest.raises(InputError, match="not inside"):
            resolve_slide_path(root, name)
