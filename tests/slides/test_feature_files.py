import os

import h5py
import numpy as np
import pytest
import torch

from core.slides import read_feature_blocks, read_features, read_header, read_positions, write_features
from core.system.errors import InputError

COORDS = np.array([[0, 0], [2560, 512], [512, 1024]])
FEATURES = np.arange(12, dtype=np.float32).reshape(3, 4)


def write_layout(path, layout, features=FEATURES):
    """Write tiles of 512 level-0 pixels on a slide of 0.25 µm per pixel, as each tool stores them."""
    if layout == "neoresponse":
        write_features(path, features, COORDS, encoder="net", tile_px=256, tile_mpp=0.5, slide_mpp=0.25)
        return path
    with h5py.File(path, "w") as file:
        if layout == "stamp":
            file["feats"], file["coords"] = features.astype(np.float16), np.float32(COORDS * 0.25)
            file.attrs.update(extractor="net", unit="um", tile_size_um=128.0, tile_size_px=256)
        else:
            file["features"], file["coords"] = features, COORDS.astype(np.int32)
        if layout == "trident":
            file["features"].attrs["encoder"] = "net"
            file["coords"].attrs.update(patch_size=256, patch_size_level0=512.0, target_magnification=20)
    return path


@pytest.mark.parametrize("layout", ["neoresponse", "trident", "stamp", "clam"])
def test_every_layout_gives_same_positions(tmp_path, layout):
    path = write_layout(tmp_path / "s.h5", layout)
    stored = read_features(path)
    assert stored.header.layout == layout and stored.features.dtype == np.float32
    assert (stored.features == FEATURES).all() and (next(read_feature_blocks(path)) == FEATURES).all()
    coords, size = read_positions(path, 0.25, tile_size=512 if layout == "clam" else None)
    assert (coords == COORDS).all() and size == 512
    metadata = (stored.header.encoder, stored.header.tile_px, stored.header.tile_mpp)
    assert metadata == ((None, None, None) if layout == "clam" else ("net", 256, 0.5))


def test_missing_tile_size_or_coords_is_rejected(tmp_path):
    path = write_layout(tmp_path / "s.h5", "clam")
    with pytest.raises(InputError, match="--tile-size"):
        read_positions(path, 0.25)
    with h5py.File(path, "r+") as file:
        del file["coords"]
    assert read_features(path).coords is None
    with pytest.raises(InputError, match="no tile coordinates"):
        read_positions(path, 0.25, 512)


@pytest.mark.parametrize(
    ("features", "message"),
    [
        (np.empty((0, 4)), "no tiles"),
        (np.ones(4), "one vector for each tile"),
        (np.ones((2, 4)), "one x, y pair"),
        (FEATURES * np.nan, "NaN or infinite"),
        (np.array([[b"a"]] * 3), "no numeric"),
    ],
)
def test_invalid_content_is_rejected(tmp_path, features, message):
    with pytest.raises(InputError, match=message):
        read_features(write_layout(tmp_path / "s.h5", "trident", features))


def test_later_truncated_or_oversized_file_is_rejected(tmp_path):
    path = write_layout(tmp_path / "s.h5", "neoresponse")
    with h5py.File(path, "r+") as file:
        file.attrs["neoresponse_format"] = 99
    with pytest.raises(InputError, match="format version 99"):
        read_header(path)
    path.write_bytes(path.read_bytes()[:1000])
    with pytest.raises(InputError, match="truncated"):
        read_header(path)
    with h5py.File(path, "w") as file:
        file.create_dataset("features", (10**9, 2048), np.float32, chunks=(1, 2048))
    with pytest.raises(InputError, match="the limit is"):
        read_features(path)


def test_trident_features_on_clam_coords_record_encoder_and_grid(tmp_path):
    path = write_layout(tmp_path / "s.h5", "clam")
    with h5py.File(path, "r+") as file:
        file["features"].attrs["encoder"] = "net"
        file["coords"].attrs.update(patch_size=128, patch_level=1, downsample=[4.0, 4.0], level_dim=[1000, 500])
    header = read_header(path)
    assert (header.encoder, header.tile_size, header.slide_size) == ("net", 512, (4000, 2000))


@pytest.mark.parametrize("layout", ["tensor", "bfloat16", "dictionary", "slideflow"])
def test_torch_bag_is_read(tmp_path, layout):
    path, tensor = tmp_path / "s.pt", torch.tensor(FEATURES, requires_grad=True)
    contents = {"bfloat16": tensor.bfloat16(), "dictionary": {"features": tensor, "coords": torch.tensor(COORDS)}}
    torch.save(contents.get(layout, tensor), path)
    if layout == "slideflow":
        np.savez(tmp_path / "s.index.npz", COORDS + 256)
    assert (read_features(path).features == FEATURES).all() and (next(read_feature_blocks(path)) == FEATURES).all()
    if layout in ("dictionary", "slideflow"):
        assert (read_positions(path, 0.25, 512)[0] == COORDS).all()


def test_torch_bag_with_other_objects_is_rejected(tmp_path):
    class DirectoryCreator:
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / "executed"),)

    for content, message in [(DirectoryCreator(), "never loaded"), ({"weight": torch.ones(2, 2)}, "no tensor of")]:
        torch.save(content, tmp_path / "s.pt")
        with pytest.raises(InputError, match=message):
            read_header(tmp_path / "s.pt")
    assert not (tmp_path / "executed").exists()


@pytest.mark.parametrize(("layout", "byte_count"), [("neoresponse", 4), ("torch", 4), ("release", 256), ("clam", 4096)])
def test_zeroed_features_are_rejected(tmp_path, layout, byte_count):
    features = np.random.default_rng(0).random((40, 64), np.float32)
    path = tmp_path / ("s.pt" if layout == "torch" else "s.h5")
    if layout == "torch":
        torch.save(torch.from_numpy(features), path)
    elif layout == "clam":
        with h5py.File(path, "w") as file:
            file["features"] = features
    else:
        write_features(path, features, np.zeros((40, 2)), encoder="net", cache_key="key")
    if layout == "release":
        with h5py.File(path, "r+") as file:
            del file.attrs["crc32"]
    assert (read_features(path).features == features).all()
    path.write_bytes(path.read_bytes().replace(features.tobytes()[512 : 512 + byte_count], bytes(byte_count)))
    for read in (read_features, lambda path: next(read_feature_blocks(path))):
        with pytest.raises(InputError, match="is damaged"):
            read(path)


def test_zeroed_bytes_at_any_offset_never_change_result(tmp_path):
    """Zeros in the heap of string attributes would make libhdf5 loop forever."""
    features, coords = FEATURES + 1, COORDS + 1
    write_features(tmp_path / "s.h5", features, coords, encoder="net", slide_digest="a" * 32, cache_key="b" * 32)
    content, header, error_count = (tmp_path / "s.h5").read_bytes(), read_header(tmp_path / "s.h5"), 0
    for offset in range(0, len(content), 48):
        path = tmp_path / f"{offset}.h5"
        path.write_bytes((content[:offset] + bytes(48) + content[offset + 48 :])[: len(content)])
        try:
            stored = read_features(path)
        except InputError:
            error_count += 1
        else:
            assert stored.header == header and (stored.features == features).all() and (stored.coords == coords).all()
    assert error_count > 10
