import io
import time
import tomllib
import tracemalloc
from dataclasses import replace
from pathlib import Path

import numpy as np
import psutil
import pytest
from PIL import Image
from starlette.applications import Starlette
from starlette.testclient import TestClient

from core.application.slides.files import find_site_slide, list_site_slides
from core.slides.slide import Slide
from dashboard.server.tile_routes import SLIDE_ROUTES, SLIDE_TOKENS, SlideReference
from dashboard.server.tokens import TOKEN_TTL_SECONDS
from tests.support.slide_images import corrupt_tile, create_stroma_image, write_large_pyramid, write_pyramid


@pytest.fixture
def slide(tmp_path):
    return Slide(write_pyramid(tmp_path / "a.tiff", create_stroma_image((1100, 600))))


@pytest.fixture
def client():
    return TestClient(Starlette(routes=SLIDE_ROUTES))


def issue_base_url(slide):
    return f"/slide-tiles/{SLIDE_TOKENS.issue_token(SlideReference(slide.path, slide.digest))}"


def decode_image(response):
    return np.asarray(Image.open(io.BytesIO(response.content)))


def test_only_pyramid_tiles_are_served(slide, client):
    base_url = issue_base_url(slide)
    response = client.get(f"{base_url}/0/2_1.jpg")
    assert decode_image(response).shape == (88, 76, 3)
    assert "no-store" in response.headers["cache-control"]
    for path in ("0/3_0.jpg", "label.jpg", "macro/0_0.jpg", "patch/0_0_999999.jpg", "patch/5000_0_100.jpg"):
        assert client.get(f"{base_url}/{path}").status_code == 404
    assert client.get(f"/slide-tiles/{slide.digest}/0/0_0.jpg").status_code == 404


def test_expired_token_is_rejected(slide, client, monkeypatch):
    url = f"{issue_base_url(slide)}/0/0_0.jpg"
    assert client.get(url).status_code == 200
    expired_time = time.time() + TOKEN_TTL_SECONDS + 1
    monkeypatch.setattr("dashboard.server.tokens.time.time", lambda: expired_time)
    assert client.get(url).status_code == 404


def test_deleted_slide_is_not_served(slide, client):
    url = f"{issue_base_url(slide)}/0/0_0.jpg"
    assert client.get(url).status_code == 200
    slide.path.unlink()
    assert client.get(url).status_code == 404


def test_regions_next_to_corrupt_tile_are_served(slide, client):
    corrupt_tile(slide.path, 0)
    for name in ("0_0", "1_0"):
        assert decode_image(client.get(f"{issue_base_url(slide)}/0/{name}.jpg"))[300:, 300:].std() > 10


def test_slide_above_upload_limit_opens_in_place_with_bounded_memory(tmp_path, context, client):
    config = tomllib.loads((Path(__file__).parents[3] / ".streamlit" / "config.toml").read_text())
    upload_limit = config["server"]["maxUploadSize"] * 2**20
    path = write_large_pyramid(tmp_path / "large.tiff", 32_768, (0, 0, 32_768, 32_768))
    assert path.stat().st_size > upload_limit
    context, initial_rss = replace(context, slide_directory=tmp_path), psutil.Process().memory_info().rss
    tracemalloc.start()
    try:
        [name] = list_site_slides(context)
        base_url = issue_base_url(Slide(find_site_slide(context, name)))
        for tile in ("6/0_0", "0/63_63"):
            assert decode_image(client.get(f"{base_url}/{tile}.jpg")).shape == (512, 512, 3)
        _, peak_python_bytes = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
        path.unlink()
    assert max(peak_python_bytes, psutil.Process().memory_info().rss - initial_rss) < upload_limit / 2
