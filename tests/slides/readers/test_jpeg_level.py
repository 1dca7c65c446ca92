import tracemalloc

import numpy as np

from core.slides import Slide
from core.slides.readers import jpeg_level
from tests.support.slide_images import TIFF_TILE_PX, create_tumour_image, write_pyramid


def test_tile_cache_is_bounded_in_bytes(tmp_path, monkeypatch):
    tile_bytes = 3 * TIFF_TILE_PX**2
    monkeypatch.setattr(jpeg_level, "_MAX_CACHE_BYTES", 2 * tile_bytes)
    image = create_tumour_image((8 * TIFF_TILE_PX, TIFF_TILE_PX))
    reader = Slide(write_pyramid(tmp_path / "slide.tiff", image)).open_jpeg_level(0)
    tracemalloc.start()
    try:
        for x in range(0, image.width, TIFF_TILE_PX):
            reader.read_squares(np.array([[x, 0]]), TIFF_TILE_PX)
        retained_bytes, _ = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert retained_bytes < 3 * tile_bytes
