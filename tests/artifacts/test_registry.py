import pytest

from core.artifacts import ModelFormat, ModelRegistry
from core.system.directories import SHIPPED_MODELS_DIRECTORY
from core.system.errors import InputError, ModelError

TABLE_FORMAT = ModelFormat("two-stage", 1, "arrays.npz")
MODEL_FILES = ("manifest.json", "arrays.npz")


def write_model_files(directory, file_names=MODEL_FILES):
    directory.mkdir(parents=True)
    for file_name in file_names:
        (directory / file_name).write_text(file_name)
    return directory


@pytest.fixture
def registry(tmp_path):
    return ModelRegistry(tmp_path / "data")


def test_lookup_skips_hidden_directories_and_other_kinds(registry):
    for name in ("site", ".site.partial"):
        write_model_files(registry.local_directory / name)
    write_model_files(registry.local_directory / "slides", ["manifest.json", "weights.safetensors"])
    assert list(registry.find_directories("arrays.npz")) == ["site", "paper", "radiomics", "routine"]


def test_shipped_name_takes_precedence_over_local_model_and_path(registry, tmp_path, monkeypatch):
    write_model_files(registry.local_directory / "routine")
    other_directory = write_model_files(tmp_path / "routine")
    monkeypatch.chdir(tmp_path)
    assert registry.resolve_directory("routine", TABLE_FORMAT) == SHIPPED_MODELS_DIRECTORY / "routine"
    assert registry.resolve_directory("./routine", TABLE_FORMAT) == other_directory


def test_unknown_name_error_lists_available_models(registry):
    with pytest.raises(ModelError, match=r"no two-stage model 'typo'.*paper, radiomics, routine"):
        registry.resolve_directory("typo", TABLE_FORMAT)
    assert not registry.data_directory.exists()


def test_install_copies_only_listed_files_to_private_directory(registry, tmp_path):
    source_directory = write_model_files(tmp_path / "run", [*MODEL_FILES, "predictions.csv"])
    assert not registry.is_name_taken("site")
    installed_directory = registry.install(source_directory, "site", [*MODEL_FILES, "card.md"])
    assert {path.name for path in installed_directory.iterdir()} == set(MODEL_FILES)
    assert registry.resolve_directory("site", TABLE_FORMAT) == installed_directory
    assert registry.data_directory.stat().st_mode & 0o777 == 0o700


@pytest.mark.parametrize(("name", "expected_message"), [("routine", "shipped model"), ("site", "already exists")])
def test_install_rejects_name_in_use(registry, tmp_path, name, expected_message):
    write_model_files(registry.local_directory / "site")
    assert registry.is_name_taken(name)
    with pytest.raises(InputError, match=expected_message):
        registry.install(write_model_files(tmp_path / "run"), name, MODEL_FILES)
