"""A slide model and feature files written by release 0.1.0 give the released results."""

import json
import shutil

import h5py
import numpy as np
from PIL import Image

from tests.release import outputs
from tests.release.comparison import assert_data_and_text_match, assert_data_matches
from tests.release.outputs import FEATURE_FILE, FIXTURES, hash_files, read_expected, run_command
from tests.support.slide_images import create_swapped_profile, write_pyramid

FLOAT32_TOLERANCE = 1e-4


def test_slide_predictions_match_release_and_modify_no_file(data_directory, tmp_path):
    directories = (data_directory / "models", FIXTURES / "slides")
    digests = list(map(hash_files, directories))
    actual = outputs.collect_slide_model_outputs(tmp_path / "scores")
    assert_data_matches(actual, read_expected("slide-model"), FLOAT32_TOLERANCE)
    assert list(map(hash_files, directories)) == digests


def test_slide_wording_matches_release(data_directory, tmp_path):
    actual = outputs.collect_slide_model_outputs(tmp_path / "scores")
    assert_data_and_text_match(actual, read_expected("slide-model"), FLOAT32_TOLERANCE)


def test_encode_reuses_released_feature_file(data_directory, tmp_path):
    output_directory = tmp_path / "features"
    output_directory.mkdir()
    feature_path = output_directory / FEATURE_FILE.name
    shutil.copyfile(FEATURE_FILE, feature_path)
    modification_time = feature_path.stat().st_mtime_ns
    outputs.encode_slide(output_directory)
    assert feature_path.stat().st_mtime_ns == modification_time
    assert feature_path.read_bytes() == FEATURE_FILE.read_bytes()


def test_predict_reuses_released_feature_cache(data_directory):
    """A changed cache key would add a second feature file to the slide's directory."""
    digests = hash_files(data_directory / "slides")
    result = run_command("slide", "predict", outputs.SLIDE, "--model", outputs.SLIDE_MODEL_NAME, "--format", "json")
    assert_data_matches(json.loads(result.stdout), read_expected("slide-model")["json"][1:], FLOAT32_TOLERANCE)
    assert hash_files(data_directory / "slides") == digests


def test_released_model_ignores_icc_profile_as_release_did(data_directory, tmp_path):
    with Image.open(outputs.SLIDE) as image:
        slide_paths = [
            write_pyramid(tmp_path / "plain.tiff", image, compression="zlib"),
            write_pyramid(tmp_path / "profiled.tiff", image, compression="zlib", iccprofile=create_swapped_profile()),
        ]
    options = ("--model", outputs.SLIDE_MODEL_NAME, "--format", "json", "--out", tmp_path / "heatmaps")
    plain, profiled = json.loads(run_command("slide", "predict", *slide_paths, *options).stdout)
    assert plain["probability"] is not None
    assert (profiled["probability"], profiled["cautions"]) == (plain["probability"], plain["cautions"])


def test_new_encoding_matches_released_features(data_directory, tmp_path):
    """Released and new feature files share a cache key, so they must be interchangeable."""
    outputs.encode_slide(tmp_path / "features")
    with h5py.File(tmp_path / "features" / FEATURE_FILE.name) as actual, h5py.File(FEATURE_FILE) as expected:
        np.testing.assert_array_equal(actual["coords"], expected["coords"])
        np.testing.assert_allclose(actual["features"], expected["features"], atol=FLOAT32_TOLERANCE)
