import shutil
from dataclasses import replace
from unittest.mock import Mock

import h5py
import numpy as np
import pytest

from core.jobs import JobCancelledError
from core.slides import Slide, Tiling, read_features, read_header
from core.slides.encoding import encode_slide, parts, read_partial_features, streaming
from core.slides.encoding.pipeline import ENCODING_STAGE
from core.slides.tiling import find_candidate_tiles
from core.slides.tissue import TileClass
from core.system.devices import Device, DeviceError
from core.system.errors import InputError
from tests.support.slide_images import (
    create_stroma_image,
    create_tumour_image,
    paste_on_glass,
    write_large_pyramid,
    write_pyramid,
)


@pytest.fixture
def slide(tmp_path):
    patches = (create_stroma_image((896, 672)), (448, 0)), (create_tumour_image((224, 224)), (1120, 224))
    return Slide(write_pyramid(tmp_path / "Jane Doe 0042.tiff", paste_on_glass((1400, 900), *patches)))


def change_preprocessing(encoder_directory):
    (encoder_directory / "preprocessor_config.json").write_text('{"image_mean": [0.5, 0.5, 0.5]}')


def test_output_has_trident_layout_and_no_name_or_path(tmp_path, slide, encoding_settings):
    output_path = tmp_path / "output.h5"
    encode_slide(Slide(slide.path, 0.25), output_path, encoding_settings)
    with h5py.File(output_path) as file:
        assert (file["features"].dtype, file["coords"].dtype) == (np.float32, np.int64)
        assert file["coords"][:2].tolist() == [[448, 0], [896, 0]]
        assert (file["coords"].attrs["patch_size"], file["coords"].attrs["patch_size_level0"]) == (224, 448)
        assert file.attrs["slide_mpp"] == 0.25
    assert b"Jane" not in output_path.read_bytes() and bytes(tmp_path.parent) not in output_path.read_bytes()


def test_feature_rows_align_with_coords(tmp_path, slide, encoding_settings):
    encode_slide(slide, tmp_path / "output.h5", encoding_settings)
    stored = read_features(tmp_path / "output.h5")
    outlier_index = np.linalg.norm(stored.features - np.median(stored.features, axis=0), axis=1).argmax()
    assert stored.coords[outlier_index].tolist() == [1120, 224]


def cancel_after_first_block(completed_count, _total_count, message):
    if message == ENCODING_STAGE and completed_count:
        raise JobCancelledError


@pytest.fixture
def small_tile_settings(encoding_settings):
    """These give `slide` a grid of 43 × 28 tiles."""
    return replace(encoding_settings, tiling=Tiling(32, 0.5))


def test_cancelled_run_is_readable_and_resumes_in_row_major_order(tmp_path, slide, small_tile_settings, monkeypatch):
    monkeypatch.setattr(parts, "TILES_PER_BLOCK", 100)
    encode_slide(slide, tmp_path / "expected.h5", small_tile_settings, coarse_first=False)
    expected, output_path = read_features(tmp_path / "expected.h5"), tmp_path / "output" / "resumed.h5"
    assert expected.coords[:, ::-1].tolist() == sorted(expected.coords[:, ::-1].tolist())

    monkeypatch.setattr(streaming, "Part", create_part := Mock(wraps=parts.Part))

    def cancel_after_first_part(*_):
        if create_part.called:
            raise JobCancelledError

    with pytest.raises(JobCancelledError):
        encode_slide(slide, output_path, small_tile_settings, progress=cancel_after_first_part)
    assert not output_path.exists()
    cache_key = expected.header.cache_key
    (part,) = read_partial_features(output_path, cache_key)
    assert not list(read_partial_features(output_path, cache_key, {part.name}))
    assert len(part.coords) <= 16 and (np.ptp(part.coords, axis=0) > np.ptp(expected.coords, axis=0) / 2).all()
    rows = [expected.coords.tolist().index(corner) for corner in part.coords.tolist()]
    np.testing.assert_array_equal(part.features, expected.features[rows])

    classify_tiles = Mock(wraps=streaming.classify_tiles)
    monkeypatch.setattr(streaming, "classify_tiles", classify_tiles)
    encode_slide(slide, output_path, small_tile_settings, coarse_first=False)
    read_count = sum(len(call.args[0]) for call in classify_tiles.call_args_list)
    assert read_count == len(part.candidate_coords) - len(part.coords) - len(part.rejected_tiles)
    assert list(output_path.parent.iterdir()) == [output_path]
    assert not list(read_partial_features(output_path, cache_key))
    np.testing.assert_array_equal(read_features(output_path).features, expected.features)
    np.testing.assert_array_equal(read_features(output_path).coords, expected.coords)


def test_absent_device_keeps_parts_and_corrupt_part_discards_them(tmp_path, slide, encoding_settings, monkeypatch):
    monkeypatch.setattr("core.system.devices._find_gpu", lambda: None)
    output_path = tmp_path / "output.h5"
    with pytest.raises(JobCancelledError):
        encode_slide(slide, output_path, encoding_settings, progress=cancel_after_first_block)
    with pytest.raises(DeviceError, match="no cuda device"):
        encode_slide(slide, output_path, replace(encoding_settings, device=Device.CUDA))
    (part_path,) = tmp_path.glob(".parts-*/part-*.npz")
    part_path.write_bytes(part_path.read_bytes()[:100])
    with pytest.raises(InputError, match="progress was damaged"):
        encode_slide(slide, output_path, encoding_settings)
    encode_slide(slide, output_path, replace(encoding_settings, device=Device.CPU))
    assert read_header(output_path).device == "cpu"


def test_corrupt_candidates_are_discarded(tmp_path, slide, encoding_settings):
    output_path = tmp_path / "output.h5"
    with pytest.raises(JobCancelledError):
        encode_slide(slide, output_path, encoding_settings, progress=cancel_after_first_block)
    (candidates_path,) = tmp_path.glob(f".parts-*/{parts.CANDIDATES_FILE}")
    candidates_path.write_bytes(b"")
    with pytest.raises(InputError, match="progress was damaged"):
        encode_slide(slide, output_path, encoding_settings)
    encode_slide(slide, output_path, encoding_settings)
    assert read_header(output_path).tile_count == 12


@pytest.mark.parametrize(
    ("tile_class", "progress", "error_type"),
    [(TileClass.BLUR, cancel_after_first_block, JobCancelledError), (TileClass.UNREADABLE, None, InputError)],
)
def test_run_of_rejected_tiles_stops_early(
    tmp_path, slide, small_tile_settings, monkeypatch, tile_class, progress, error_type
):
    classify_tiles = Mock(side_effect=lambda tiles, *_: np.full(len(tiles), tile_class, np.uint8))
    monkeypatch.setattr(streaming, "classify_tiles", classify_tiles)
    monkeypatch.setattr(streaming, "count_compute_threads", lambda: 1)
    with pytest.raises(error_type):
        encode_slide(slide, tmp_path / "output.h5", small_tile_settings, progress=progress)
    read_count = sum(len(call.args[0]) for call in classify_tiles.call_args_list)
    assert read_count < 0.6 * len(find_candidate_tiles(slide, small_tile_settings.tiling))


def test_cache_key_covers_weights_and_precision_but_not_location(tmp_path, slide, encoding_settings):
    directory = shutil.copytree(encoding_settings.encoder, tmp_path / "encoders" / "copy")
    installed, cache_key = (
        replace(encoding_settings, encoder="copy", encoder_root=directory.parent),
        encoding_settings.compute_cache_key(slide),
    )
    assert installed.compute_cache_key(slide) == cache_key
    change_preprocessing(directory)
    assert installed.compute_cache_key(slide) != cache_key
    assert replace(encoding_settings, precision="bfloat16").compute_cache_key(slide) != cache_key
    assert replace(encoding_settings, device=Device.CUDA).compute_cache_key(slide) == cache_key


def test_worker_with_different_weights_is_rejected(tmp_path, slide, encoding_settings, cluster):
    directory = shutil.copytree(encoding_settings.encoder, tmp_path / "encoder")

    def change_weights_before_first_part(completed_count, _total_count, message):
        if message == ENCODING_STAGE and not completed_count:
            change_preprocessing(directory)

    settings, output_path = replace(encoding_settings, encoder=str(directory)), tmp_path / "output.h5"
    with pytest.raises(InputError, match="different weights"):
        encode_slide(slide, output_path, settings, scheduler=cluster.address, progress=change_weights_before_first_part)


def test_auto_precision_is_float32_for_few_tiles(tmp_path, slide, encoding_settings):
    encode_slide(slide, tmp_path / "output.h5", replace(encoding_settings, precision="auto"))
    assert read_header(tmp_path / "output.h5").precision == "float32"


def test_cluster_features_equal_local_features(tmp_path, slide, encoding_settings, cluster):
    encode_slide(slide, tmp_path / "local.h5", encoding_settings)
    encode_slide(slide, tmp_path / "cluster.h5", encoding_settings, scheduler=cluster.address)
    assert (read_features(tmp_path / "local.h5").features == read_features(tmp_path / "cluster.h5").features).all()
    assert "Jane" not in cluster.logs


def test_small_tissue_region_on_large_slide_is_found(tmp_path, encoding_settings):
    path = write_large_pyramid(tmp_path / "large.tiff", 40_960, (30_720, 10_240, 31_744, 11_264))
    encode_slide(Slide(path), tmp_path / "output.h5", encoding_settings)
    coords = read_features(tmp_path / "output.h5").coords
    assert len(coords) >= 4 and (abs(coords - (31_000, 10_500)) < 800).all()
