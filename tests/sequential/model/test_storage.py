import json
import pickle
import shutil
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from core.artifacts import ModelRegistry
from core.sequential import TrainingConfig, explain, list_models, load_model, predict
from core.sequential.model.storage import compute_model_digest, save_model
from core.sequential.model_builder import build_model
from core.system.errors import ModelError
from core.tables import read_frame
from tests.support.table_cohorts import build_cohort, build_saved_model, build_synthetic_frame


def assert_round_trip(model, directory, table):
    directory.mkdir()
    save_model(model, directory)
    loaded = replace(load_model(directory), name=model.name, digest=model.digest)
    results = predict(table, model)
    assert results[0].stage2 is not None
    assert predict(table, loaded) == results
    assert explain(table.take([0]), loaded, results[0]) == explain(table.take([0]), model, results[0])


@pytest.mark.parametrize("learner", ["logistic", "forest", "xgboost"])
def test_loaded_model_predicts_like_the_fitted_one(tmp_path, monkeypatch, learner):
    monkeypatch.setattr("core.sequential.evaluation.gate.INNER_SPLIT_COUNT", 1)
    cohort = build_cohort(build_synthetic_frame(90).drop(columns=["menopause", "age", "pr", "grade", "ct"]), "routine")
    model, _ = build_model(cohort, tmp_path / "work", TrainingConfig(recipe="routine", learner=learner), split_count=1)
    assert_round_trip(model, tmp_path / "model", read_frame(build_synthetic_frame(30, seed=1)))


def test_format_1_model_is_unchanged_by_saving_in_format_2(tmp_path):
    from core.sequential.inference.examples import build_example_patients

    model = load_model("paper")
    table = build_example_patients(model).with_fields(0, {"er": "negative", "pr": "negative", "her2": "positive"})
    assert_round_trip(model, tmp_path / "model", table)
    versions = [read_manifest(directory)["format_version"] for directory in (model.directory, tmp_path / "model")]
    assert versions == [1, 2]


class PicklePayload:
    """Creates `path` when unpickled."""

    def __init__(self, path):
        self.path = path

    def __reduce__(self):
        return self.path.touch, ()


def read_manifest(directory):
    return json.loads((directory / "manifest.json").read_text())


def edit_manifest(directory, edit):
    manifest = read_manifest(directory)
    edit(manifest)
    (directory / "manifest.json").write_text(json.dumps(manifest))


def truncate_arrays(directory):
    (directory / "arrays.npz").write_bytes((directory / "arrays.npz").read_bytes()[:5000])


@pytest.mark.parametrize(
    ("corrupt", "message"),
    [
        (lambda directory: edit_manifest(directory, lambda stored: stored.update(format_version=3)), "version 3"),
        (lambda directory: edit_manifest(directory, lambda stored: stored["model"]["classes"].reverse()), "damaged"),
        (truncate_arrays, "damaged"),
        (lambda directory: (directory / "arrays.npz").unlink(), "damaged"),
        (lambda directory: (directory / "manifest.json").write_bytes(b"\x80"), "damaged"),
        (lambda directory: (directory / "manifest.json").unlink(), "no two-stage model"),
    ],
)
def test_corrupt_model_is_rejected(model, tmp_path, corrupt, message):
    directory = shutil.copytree(model.directory, tmp_path / "copy")
    assert load_model(directory).digest == model.digest
    corrupt(directory)
    with pytest.raises(ModelError, match=message):
        load_model(directory)


@pytest.mark.parametrize("location", ["whole file", "object array"])
def test_pickle_is_not_loaded_even_with_a_valid_digest(model, tmp_path, location):
    directory = shutil.copytree(model.directory, tmp_path / "copy")
    path, marker = directory / "arrays.npz", tmp_path / "unpickled"
    if location == "whole file":
        path.write_bytes(pickle.dumps(PicklePayload(marker)))
    else:
        with np.load(model.directory / "arrays.npz") as arrays:
            np.savez(path, **{**arrays, "a0": np.array([PicklePayload(marker)])})
    edit_manifest(
        directory, lambda stored: stored.update(digest=compute_model_digest(stored["model"], path.read_bytes()))
    )
    with pytest.raises(ModelError, match="damaged"):
        load_model(directory)
    assert not marker.exists()


def read_stored_floats(directory):
    """Return every floating-point number in a model's arrays, manifest and evaluation."""
    manifest_floats = []
    json.loads((directory / "manifest.json").read_text(), parse_float=lambda text: manifest_floats.append(float(text)))
    rows = pd.read_parquet(directory / "evaluation" / "results.parquet")
    with np.load(directory / "arrays.npz") as arrays:
        floats = [array.ravel() for array in arrays.values() if array.dtype.kind == "f"]
    return np.concatenate([*floats, manifest_floats, rows.select_dtypes(float).to_numpy().ravel()])


def test_model_stores_only_summary_statistics_of_features_and_fields(tmp_path):
    """Each input has a range that nothing else occupies, so stored copies are counted even if they are rounded."""
    rng = np.random.default_rng(0)
    ranges = {"texture_0": (1e6, 2e6), "texture_1": (1e9, 2e9), "age": (90, 100), "tumour_size_mm": (200, 290)}
    frame = build_synthetic_frame(100, 2).assign(**{name: rng.uniform(*bounds, 100) for name, bounds in ranges.items()})
    model = build_saved_model(build_cohort(frame), tmp_path)

    def count_stored_values():
        values = read_stored_floats(model.directory)
        return {name: ((values >= low) & (values <= high)).sum() for name, (low, high) in ranges.items()}

    # At most a center for each stage, two quartiles and two bounds.
    assert max(count_stored_values().values()) <= 6
    rounded = {name: frame[name][:10].round(1).tolist() for name in ranges}
    save_model(replace(model, metadata=rounded), model.directory)
    assert min(count_stored_values().values()) >= 10


def test_model_stores_no_identifier(model):
    rows = pd.read_parquet(model.directory / "evaluation" / "results.parquet")
    assert "SYNTHETIC-" not in rows.to_csv() + (model.directory / "manifest.json").read_text()
    assert not {"age", "ct", "texture_0", "row_index"} & set(rows)


def test_local_model_is_found_by_name_in_its_registry(model, tmp_path):
    registry = ModelRegistry(tmp_path / "site")
    shutil.copytree(model.directory, registry.local_directory / "local")
    assert list_models(registry) == ["radiomics", "routine", "paper", "local"]
    assert load_model("local", registry).digest == model.digest
    assert "local" not in list_models()
