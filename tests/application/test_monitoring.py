import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import roc_auc_score

from core.application.cases import get_case
from core.application.cases.repository import open_repository
from core.application.monitoring import load_observations, recalibrate_on_cases
from core.application.prediction import load_table_model
from core.monitoring import Exclusion, measure_performance
from core.monitoring.recalibration_cohort import build_recalibration_table
from core.reports.monitoring.report import list_drift_alerts
from core.sequential import choose_model, predict
from core.system.errors import InputError
from core.tables import read_patients
from tests.support.cases import build_radiomics_table, import_table
from tests.support.commands import run_command
from tests.support.site_cohorts import build_site_frame

INPUT_COLUMNS = ["patient_id", "age", "tumour_size_mm", "er", "pr", "her2"]


def import_columns(context, frame, columns, **options):
    import_table(context, frame[columns].to_csv(index=False), **options)


def import_course(context, frame):
    import_columns(context, frame, INPUT_COLUMNS)
    import_columns(context, frame, ["patient_id", "outcome"])


def test_figures_are_of_the_results_given_before_surgery(context):
    frame = build_site_frame(60)
    expected = [result.stage2 for result in predict(read_patients(frame[INPUT_COLUMNS].to_csv(index=False).encode()))]
    import_course(context, frame)
    import_columns(context, frame.assign(her2="positive"), ["patient_id", "her2"], reason="Retested after surgery")
    import_columns(context, build_site_frame(5, seed=1), [*INPUT_COLUMNS, "outcome"])
    import_columns(context, build_site_frame(7, seed=2), INPUT_COLUMNS)

    observations = load_observations(context)
    performance, is_pcr = measure_performance(observations.frame), frame["outcome"] == "pcr"
    probabilities = [stage.probability for stage in expected]
    is_covered = [
        "pcr" in stage.set if had_pcr else bool({"early", "advanced"} & set(stage.set))
        for stage, had_pcr in zip(expected, is_pcr, strict=True)
    ]
    assert performance.case_count == 60
    assert performance.mean_probability == pytest.approx(sum(probabilities) / 60)
    assert performance.auc.value == pytest.approx(roc_auc_score(is_pcr, probabilities))
    assert performance.coverage.value == pytest.approx(sum(is_covered) / 60)
    assert observations.exclusion_counts == {Exclusion.RETROSPECTIVE: 5}


def test_synthetic_cases_are_labelled_and_yield_to_real_ones(context):
    import_course(context, build_site_frame(3).assign(patient_id=["synthetic-1", "synthetic-2", "synthetic-3"]))
    assert load_observations(context).is_synthetic
    import_course(context, build_site_frame(2))
    observations = load_observations(context)
    assert (len(observations.frame), observations.is_synthetic) == (2, False)
    assert observations.exclusion_counts == {Exclusion.SYNTHETIC: 3}


def test_command_reports_drift_and_recalibrates_without_changing_a_case(context, tmp_path):
    frame = build_site_frame(150)
    import_course(context, frame)
    case = get_case(context, "SYN-0-0")
    output = run_command("cases", "monitor", "--out", tmp_path / "report", "--recalibrate", "site").output
    report = (tmp_path / "report" / "report.html").read_text()
    for text in (output, report):
        assert "more patients had pCR than predicted" in text
        assert "SYN-0" not in text
    assert get_case(context, "SYN-0-0") == case

    new_frame = build_site_frame(600, seed=1)
    results = predict(
        read_patients(new_frame[INPUT_COLUMNS].to_csv(index=False).encode()), load_table_model(context, "site")
    )
    mean_probability = pd.Series(result.stage2.probability for result in results).mean()
    assert mean_probability == pytest.approx((new_frame["outcome"] == "pcr").mean(), abs=0.08)


def test_store_without_outcomes_gives_instructions(context, tmp_path):
    assert "enter the outcome" in run_command("cases", "monitor", "--out", tmp_path).output
    assert "No case has an outcome" in (tmp_path / "report.html").read_text()
    with pytest.raises(InputError, match="nothing to recalibrate on"):
        recalibrate_on_cases(context, "site")


def test_table_sorted_by_outcome_raises_no_alert(context):
    frame = build_site_frame(120)
    results = predict(read_patients(frame[INPUT_COLUMNS].to_csv(index=False).encode()))
    is_pcr = np.random.default_rng(1).random(120) < [result.stage2.probability for result in results]
    import_course(context, frame.assign(outcome=np.where(is_pcr, "pcr", "residual")).sort_values("outcome"))
    assert not list_drift_alerts(load_observations(context))


def test_one_case_with_radiomics_does_not_select_the_radiomics_model(context):
    import_table(context, build_radiomics_table(1))
    import_table(context, "patient_id,outcome\nS00000,pcr\n")
    for routine_count, expected_name in ((0, "radiomics"), (3, "routine")):
        if routine_count:
            import_course(context, build_site_frame(routine_count))
        assert choose_model(build_recalibration_table(open_repository(context))).name == expected_name
