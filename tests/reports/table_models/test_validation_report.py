import pytest

from core.datasets.duke import import_duke
from core.reports.table_models.drift_tables import build_feature_drift_blocks, build_population_drift_table
from core.reports.table_models.validation_findings import Finding, describe_findings, detect_findings
from core.reports.table_models.validation_report import describe_validation
from core.sequential import load_model
from core.sequential.validation import validate
from core.tables import read_frame
from tests.support.site_cohorts import build_site_frame


@pytest.fixture(scope="module")
def validation():
    """The site has larger tumours and a higher pCR rate than the model's training cohort."""
    return validate(read_frame(build_site_frame(300)), load_model("routine"))


def test_miscalibration_and_undercoverage_are_reported(validation):
    assert detect_findings(validation, 2) == [
        Finding.UNDERCOVERAGE,
        Finding.GROUP_UNDERCOVERAGE,
        Finding.UNDERESTIMATION,
    ]
    _, stage2_text = describe_findings(validation)
    assert "understates pCR" in stage2_text
    assert "Coverage falls short for pCR" in stage2_text
    assert "No overlap with its training patients" in describe_validation(validation)


def test_population_drift_is_flagged(validation):
    table = build_population_drift_table(validation.model, validation.cohort)
    directions = table.set_index("Characteristic")["Here it is"]
    assert directions["Tumour size, median mm"] == directions["Outcome: pCR"] == "higher"
    assert directions["Outcome: residual disease"] == "lower"


def test_training_cohort_is_recognised_and_has_no_drift(shared_data):
    validation = validate(read_frame(import_duke(shared_data / "duke")), load_model("paper"))
    assert describe_validation(validation).startswith("Not an external validation")
    assert set(build_population_drift_table(validation.model, validation.cohort)["Here it is"]) == {""}
    assert ", 0 have a median clearly" in build_feature_drift_blocks(validation.model, validation.cohort)[0]
