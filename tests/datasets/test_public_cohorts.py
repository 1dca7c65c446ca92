import pytest
from typer.testing import CliRunner

from core.cli.main import app
from core.clinical import FIELDS
from core.clinical.regimens import parse_regimen
from core.datasets.duke import import_duke
from core.datasets.ispy1 import import_ispy1
from core.datasets.pooling import pool_cohorts, read_public_cohorts
from core.datasets.provenance import PROVENANCE_BY_NAME
from core.system.errors import InputError
from core.tables import read_patients


def test_duke_gives_the_published_cohort(shared_data, tmp_path):
    output_path = tmp_path / "duke.csv"
    assert CliRunner().invoke(app, ["import-duke", str(shared_data / "duke"), "--out", str(output_path)]).exit_code == 0
    table = read_patients(output_path)
    fields = table.fields
    assert fields["outcome"].value_counts().to_dict() == {"pcr": 71, "early": 104, "advanced": 65}
    assert fields[fields["outcome"] == "pcr"]["subtype"].value_counts().to_dict() == {
        "HR+/HER2-": 14,
        "HR+/HER2+": 16,
        "HR-/HER2+": 16,
        "triple-negative": 25,
    }
    assert table.features.shape == (240, 529)
    assert fields["grade"].isna().sum() <= 4
    assert not (table.problems or table.feature_problems or table.unused)


def test_ispy1_has_only_baseline_fields_and_outcome(shared_data):
    cohort = import_ispy1(shared_data / "ispy1")
    assert cohort["outcome"].value_counts().to_dict() == {"residual": 157, "pcr": 58}
    assert set(cohort) <= set(FIELDS)


def test_error_names_the_missing_workbook(tmp_path):
    with pytest.raises(InputError, match="has no Clinical_and_Other_Features"):
        import_duke(tmp_path)


@pytest.fixture(scope="module")
def public_cohorts(shared_data):
    return read_public_cohorts(shared_data)


def test_pooled_table_has_each_patient_once(public_cohorts):
    pooled = pool_cohorts(public_cohorts)
    assert pooled["cohort"].value_counts().to_dict() == {
        "Duke": 280,
        "I-SPY 1": 215,
        "I-SPY 2": 985,
        "GSE16446": 114,
        "GSE20194 and GSE25055": 273,
        "GSE21997": 94,
        "GSE22358": 122,
        "GSE25065": 182,
        "IMPRESS": 126,
        "Chicago": 193,
    }
    assert set(pooled["cohort"]) == set(PROVENANCE_BY_NAME)
    with pytest.raises(InputError, match="280 patients occur more than once"):
        pool_cohorts([*public_cohorts, public_cohorts[0]])


def test_duke_includes_responses_without_a_stage(public_cohorts):
    counts = public_cohorts[0].table["outcome"].value_counts().to_dict()
    assert counts == {"pcr": 76, "early": 92, "advanced": 61, "residual": 51}


def test_every_pooled_patient_had_chemotherapy(public_cohorts):
    assert all(parse_regimen(text).has_cytotoxic_drug for text in pool_cohorts(public_cohorts)["regimen"].unique())


def test_no_field_is_recorded_only_for_one_outcome(public_cohorts):
    """A column from surgery, such as IMPRESS's tumour size, is blank for every patient with pCR."""
    for table, provenance in public_cohorts:
        known = pool_cohorts([(table, provenance)]).notna().groupby(table["outcome"].to_numpy() == "pcr").mean()
        assert (known.loc[True] - known.loc[False]).abs().max() < 0.25, provenance.name
