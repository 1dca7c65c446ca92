import pandas as pd
import pytest

from core.sequential import load_model
from tests.support.commands import run_command
from tests.support.site_cohorts import build_site_frame


def test_recalibrate_writes_a_report_and_a_model_without_identifiers(tmp_path):
    site, cohort_path, output_directory = build_site_frame(100), tmp_path / "site.csv", tmp_path / "output"
    site.assign(age=site["age"].mask(site.index == 3, 500)).to_csv(cohort_path, index=False)

    run_command("validate", cohort_path, "--model", "routine", "--out", output_directory, "--recalibrate")

    report = (output_directory / "report.html").read_text()
    for expected in ("After recalibration", "Drift from training", "Row 5, column age"):
        assert expected in report
    predictions = pd.read_csv(output_directory / "predictions.csv")
    assert predictions["outcome"].tolist() == site["outcome"].drop(3).tolist()
    assert "stage2_p_residual" in predictions
    model_directory = output_directory / "routine-local"
    assert load_model(model_directory).classes == ("pcr", "residual")
    assert "left out of the calibration" in (model_directory / "card.md").read_text()
    assert not any(b"SYN-" in path.read_bytes() for path in model_directory.iterdir())


@pytest.mark.parametrize(
    ("outcome", "expected"), [("pcr", "Every patient had pCR"), ("residual", "No patient had pCR")]
)
def test_single_class_cohort_has_no_auc(tmp_path, outcome, expected):
    build_site_frame(30).assign(outcome=outcome).to_csv(tmp_path / "site.csv", index=False)
    result = run_command("validate", tmp_path / "site.csv", "--out", tmp_path / "output")
    assert f"{expected}, so there is no AUC" in result.stdout
    assert "nan" not in result.stdout.lower()
