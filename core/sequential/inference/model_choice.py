"""Choosing the shipped model that suits a table, and describing which columns a model reads."""

from itertools import compress

import numpy as np

from core.clinical.patient_table import PatientTable
from core.clinical.visits import LATER_MEASUREMENTS
from core.sequential.inference.result import join_words
from core.sequential.inference.summary import format_field_label
from core.sequential.model.feature_ranges import MAX_MISSING_PROPORTION
from core.sequential.model.storage import load_model
from core.sequential.model.two_stage import TwoStageModel

_MAX_NAMED_COLUMNS = 8


def choose_model(table: PatientTable, preferred_model: TwoStageModel | None = None) -> TwoStageModel:
    """Return the first of `preferred_model`, radiomics and routine for which `table` has enough features.

    At least half of the rows must have them, since one patient's features give a table all of their columns.
    """
    if preferred_model and _has_enough_features(table, preferred_model):
        return preferred_model
    if not table.features.shape[1]:
        return load_model("routine")
    radiomics = load_model("radiomics")
    return radiomics if _has_enough_features(table, radiomics) else load_model("routine")


def describe_used_columns(table: PatientTable, model: TwoStageModel) -> str:
    is_given = ~model.encode_table(table).find_missing(model.stage2_fields).all(axis=0)
    used = [format_field_label(name) for name in compress(model.stage2_fields, is_given)]
    feature_count = _count_features(table, model)
    if model.feature_names:
        used.insert(0, f"{feature_count} of its {len(model.feature_names)} features")
    later_columns = table.match_feature_columns(model.stage3.columns if model.stage3 else ())
    if model.stage3:
        used += [format_field_label(name) for name in LATER_MEASUREMENTS if table.fields[name].notna().any()]
        has_many_columns = len(later_columns) > _MAX_NAMED_COLUMNS
        used += [f"{len(later_columns)} on-treatment columns"] if has_many_columns else later_columns.values()
    sentences = [f"Model {model.name} uses {join_words(used) if used else 'nothing'} from this table."]
    if (
        unused_count := table.features.shape[1]
        - len(table.match_feature_columns(model.numeric_columns))
        - len(later_columns)
    ):
        sentences.append(f"Other numeric columns ({unused_count}) are not used.")
    if model.name == "routine" and unused_count:
        radiomics = load_model("radiomics")
        if (count := _count_features(table, radiomics)) > 1 and not _has_enough_features(table, radiomics):
            total = len(radiomics.feature_names)
            sentences.append(
                "Most rows have too few values for the radiomics model."
                if _has_enough_columns(table, radiomics)
                else f"The table has {count} of the radiomics model's {total} features, too few for it."
            )
    return " ".join(sentences)


def _count_features(table: PatientTable, model: TwoStageModel) -> int:
    return len(table.match_feature_columns(model.feature_names))


def _has_enough_features(table: PatientTable, model: TwoStageModel) -> bool:
    if not model.feature_names:
        return True
    if not _has_enough_columns(table, model):
        return False
    is_complete = np.isnan(table.get_feature_matrix(model.feature_names)).mean(axis=1) <= MAX_MISSING_PROPORTION
    # An unreadable value must be reported, not treated as blank.
    is_complete[[index for index, problems in table.feature_problems.items() if problems]] = True
    return 2 * int(is_complete.sum()) >= len(table)


def _has_enough_columns(table: PatientTable, model: TwoStageModel) -> bool:
    return _count_features(table, model) >= (1 - MAX_MISSING_PROPORTION) * len(model.feature_names)
