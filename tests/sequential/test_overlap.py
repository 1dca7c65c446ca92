from dataclasses import replace
from itertools import product
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy.stats import fisher_exact

from core.datasets.duke import import_duke
from core.datasets.ispy1 import import_ispy1
from core.sequential import load_model
from core.sequential.sketch import CohortSketch
from core.sequential.validation import recalibrate_model, validate
from core.sequential.validation.overlap import OverlapEvidence, _MatchCounts, detect_overlap
from core.system.errors import InputError
from core.tables import read_frame
from tests.support.site_cohorts import build_site_frame
from tests.support.table_cohorts import build_cohort, build_saved_model, build_synthetic_frame

RELEASE_FIXTURES = Path(__file__).parents[1] / "release" / "fixtures"


def rename_and_shuffle(*frames):
    frame = pd.concat(frames).drop(columns="cohort", errors="ignore").sample(frac=1, random_state=0)
    return frame.assign(patient_id=[f"Patient {index}" for index in range(len(frame))]).reset_index(drop=True)


def find_overlap(frame, model):
    return validate(read_frame(frame), model).overlap


@pytest.fixture(scope="module")
def training_frame():
    return build_synthetic_frame(120)


@pytest.fixture(scope="module")
def model(training_frame, tmp_path_factory):
    return build_saved_model(build_cohort(training_frame), tmp_path_factory.mktemp("overlap"))


@pytest.mark.parametrize(("shared_count", "new_count"), [(120, 0), (120, 20), (60, 200), (10, 90)])
def test_renamed_training_patients_are_detected_and_counted(training_frame, model, shared_count, new_count):
    frame = rename_and_shuffle(training_frame[:shared_count], build_synthetic_frame(200, seed=1)[:new_count])
    assert find_overlap(frame, model).patient_count == pytest.approx(shared_count, abs=0.08 * len(frame))
    with pytest.raises(InputError, match="has not seen"):
        recalibrate_model(validate(read_frame(frame), model))


def test_overlap_is_detected_without_the_original_fields(training_frame, model):
    assert find_overlap(rename_and_shuffle(training_frame).drop(columns=["age", "tumour_size_mm", "ct"]), model)


def test_new_patients_with_the_same_identifiers_and_distribution_do_not_overlap(model):
    for seed in range(1, 11):
        assert find_overlap(build_synthetic_frame(120, seed=seed), model) is None


def test_rounded_values_are_not_mistaken_for_overlap(model):
    tables = [
        read_frame(site.assign(age=site["age"].round(-1), tumour_size_mm=site["tumour_size_mm"].round(-1)))
        for site in (build_site_frame(1000, seed) for seed in (0, 1))
    ]
    rounded_model = replace(model, sketches=(CohortSketch.from_table(tables[0]),))
    assert detect_overlap(rounded_model, tables[1], np.zeros(1000, int), ("pcr", "residual")) is None


def test_identifier_format_is_no_evidence():
    frame = build_site_frame(100).assign(patient_id=[f"Breast_MRI_{index:03d}" for index in range(100)])
    assert find_overlap(frame, load_model("routine")) is None


def test_enumerating_a_sketch_yields_mostly_false_patients():
    site, statuses = build_site_frame(200), ["negative", "positive"]
    sketch = CohortSketch.from_table(read_frame(site))
    columns = ["age", "tumour_size_mm", "hr", "her2"]
    candidates = pd.DataFrame(product(range(30, 76), range(50, 111), statuses, statuses), columns=columns)
    assert sum(map(sketch.count_matches, sketch.build_keys(read_frame(candidates)))) > 6 * len(site)


def test_recalibrated_model_recognizes_local_and_inherited_patients(training_frame, model):
    local_frame = build_synthetic_frame(120, seed=1)
    recalibrated, _ = recalibrate_model(validate(read_frame(local_frame), model))
    for frame in (training_frame, local_frame):
        assert find_overlap(rename_and_shuffle(frame, build_synthetic_frame(20, seed=2)), recalibrated)


def test_format_1_model_is_matched_by_its_calibration_scores():
    model = load_model(RELEASE_FIXTURES / "table-models" / "logistic")
    training = pd.read_csv(RELEASE_FIXTURES / "tables" / "cohort.csv")
    # Swapping the ages and features between patients gives new ones of the same distribution.
    columns = ["age", *model.feature_names]
    new = training.assign(**training[columns].sample(frac=1, random_state=0, ignore_index=True))[:100]
    assert find_overlap(rename_and_shuffle(training, new[:20]), model).evidence is OverlapEvidence.PATIENT_VALUES
    assert find_overlap(new, model) is None


def test_public_cohorts_are_training_data_of_the_shipped_models(shared_data):
    ispy1, duke = import_ispy1(shared_data / "ispy1"), import_duke(shared_data / "duke")
    assert find_overlap(ispy1, load_model("routine")).evidence is OverlapEvidence.COHORT_COLUMN
    assert find_overlap(rename_and_shuffle(ispy1[:60], build_site_frame(40)), load_model("routine"))
    for name in ("routine", "radiomics", "paper"):
        assert find_overlap(rename_and_shuffle(duke[:100]), load_model(name))


@pytest.mark.parametrize(
    "counts", [(1, 20, 0, 600), (9, 100, 150, 3000), (20, 20, 600, 600), (900, 20_000, 1500, 40_000)]
)
def test_p_value_equals_fishers_exact_test(counts):
    matches, keys, decoy_matches, decoy_keys = counts
    table = [[matches, keys - matches], [decoy_matches, decoy_keys - decoy_matches]]
    assert _MatchCounts(*counts).compute_p_value() == pytest.approx(fisher_exact(table, "greater").pvalue, rel=1e-8)
