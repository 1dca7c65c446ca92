"""Selects the model that scores a case, and installs it for the case's later versions."""

from dataclasses import replace
from functools import cache, partial

from core.artifacts import CARD_FILE, MANIFEST_FILE, ModelRegistry
from core.cases.entities import CaseVersion
from core.clinical.merging import Record
from core.clinical.patient_table import PatientTable
from core.sequential import TwoStageModel, choose_model, list_models, load_model
from core.sequential.model.storage import ARRAYS_FILE
from core.system.errors import ModelError


class ModelSelector:
    """Reads each model of `registry` once, so an instance must not outlive one operation."""

    def __init__(self, registry: ModelRegistry) -> None:
        self._registry = registry
        self._model_names = list_models(registry)
        self._load_model = cache(partial(load_model, registry=registry))

    def find_model(self, name: str) -> TwoStageModel | None:
        """Return the registry's model called `name`, or None if there is none."""
        return self._load_model(name) if name in self._model_names else None

    def select_model(self, previous_version: CaseVersion, record: Record) -> TwoStageModel:
        """Return the model of the same name as before, unless it was removed or `record` adds radiomics."""
        name, previous_record = previous_version.result.model, previous_version.record
        if name not in self._model_names:
            return _choose_default_model(record)
        if (
            name == "routine"
            and _has_new_features(record, previous_record)
            and _choose_default_model(previous_record).name == name
        ):
            return _choose_default_model(record)
        return self._load_model(name)

    def assign_registry_name(self, model: TwoStageModel) -> TwoStageModel:
        """Return `model` under the name that it has, or will have once installed, in the registry."""
        stem = model.name.lstrip(".")
        for name in (stem, f"{stem}-{model.digest[:8]}"):
            is_installed = name in self._model_names and self._load_model(name).digest == model.digest
            if is_installed or not self._registry.is_name_taken(name):
                return replace(model, name=name)
        raise ModelError(
            f"Other models in {self._registry.local_directory} have the name {stem}. Rename this model's directory."
        )


def install_model(model: TwoStageModel, registry: ModelRegistry) -> None:
    """Copy a model that was loaded from outside `registry` into it."""
    if model.directory and model.name not in list_models(registry):
        registry.install(model.directory, model.name, (MANIFEST_FILE, ARRAYS_FILE, CARD_FILE))


def _choose_default_model(record: Record) -> TwoStageModel:
    return choose_model(PatientTable.from_records([record]))


def _has_new_features(record: Record, previous_record: Record) -> bool:
    if all(record[key] == previous_record[key] for key in ("features", "feature_problems")):
        return False
    return not _list_given_features(record) <= _list_given_features(previous_record)


def _list_given_features(record: Record) -> set[str]:
    """Return the features with a value, readable or not. A row of a mixed table has blank ones."""
    return {name for name, value in record["features"].items() if value is not None} | record["feature_problems"].keys()
