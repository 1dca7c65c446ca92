import pickle

import pytest

from core.artifacts import DamagedModelError, ModelFormat, read_manifest
from core.system.errors import ModelError

TABLE_FORMAT = ModelFormat("two-stage", 2, "arrays.npz", min_version=1)


@pytest.mark.parametrize("version", [1, 2])
def test_manifest_of_supported_version_is_decoded(tmp_path, version):
    (tmp_path / "manifest.json").write_text(f'{{"kind": "two-stage", "format_version": {version}, "digest": "abc"}}')
    assert read_manifest(tmp_path, TABLE_FORMAT)["digest"] == "abc"


@pytest.mark.parametrize(
    ("content", "expected_message"),
    [
        (b'{"kind": "slide", "format_version": 1}', "a slide model, not a two-stage model"),
        (b'{"kind": "two-stage", "format_version": 3}', "has format version 3.* 1 or 2"),
        (b'{"kind": "two-stage"}', "damaged"),
        (b"[]", "damaged"),
        (b'{"kind": "two-', "damaged"),
        (b"\xff\x00\x80", "damaged"),
    ],
)
def test_invalid_manifest_raises_model_error(tmp_path, content, expected_message):
    (tmp_path / "manifest.json").write_bytes(content)
    with pytest.raises(ModelError, match=expected_message):
        read_manifest(tmp_path, TABLE_FORMAT)


def test_missing_manifest_error_survives_transfer_from_a_worker(tmp_path):
    with pytest.raises(DamagedModelError) as error:
        read_manifest(tmp_path, TABLE_FORMAT)
    assert f"The model in {tmp_path} is damaged" in str(pickle.loads(pickle.dumps(error.value)))
