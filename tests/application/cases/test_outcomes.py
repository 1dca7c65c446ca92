import csv
import io
import json

import pytest

from core.application.cases import (
    CaseFilter,
    ReportFormat,
    SpreadsheetFormat,
    apply_import,
    edit_case,
    export_report,
    export_worklist,
    get_case,
    get_outcome_entries,
    list_cases,
    plan_import,
    record_outcome,
    update_site_settings,
)
from core.application.cases.repository import open_repository
from core.cases.entities import SURGICAL_FIELDS, PostoperativeScoring
from core.cases.outcomes import PredictionTiming, stream_outcome_records
from core.reports.patient.wording import list_case_notices
from core.sequential.inference.summary import describe_probability
from core.system.errors import InputError
from core.tables import read_patients
from tests.release.outputs import parse_csv
from tests.support.cases import get_latest_version, import_table
from tests.support.pdf import extract_page_texts

pytestmark = pytest.mark.usefixtures("baseline_cases")


def get_surgical_results(context, patient_id):
    fields = get_latest_version(context, patient_id).record["fields"]
    return {name: fields[name] for name in SURGICAL_FIELDS if fields[name]}


def list_postoperative_scorings(context):
    """Return those of the worklist's rows, which SQL computes, after comparing each with its case's."""
    scorings = {row.patient_id: row.postoperative_scoring for row in list_cases(context)}
    assert scorings == {patient_id: get_case(context, patient_id).postoperative_scoring for patient_id in scorings}
    return {patient_id: scoring for patient_id, scoring in scorings.items() if scoring}


def test_entered_outcome_keeps_prediction_and_appears_in_every_export(context):
    original = get_latest_version(context, "007")
    update_site_settings(context, epsilon=0.3, tau=2)
    record_outcome(context, original, {"ypt": "1c", "ypn": "0(i+)", "rcb_class": "II", "outcome": ""})

    case = get_case(context, "007")
    assert (case.latest_version.result, case.latest_version.scored_at) == (original.result, original.scored_at)
    expected = {"outcome": "early", "ypt": "ypT1c", "ypn": "ypN0(i+)", "rcb_class": "II"}
    assert get_surgical_results(context, "007") == expected
    assert get_outcome_entries(case.latest_version) == expected | {"outcome": ""}
    [row] = parse_csv(export_worklist(context, SpreadsheetFormat.CSV, CaseFilter(search="007")).decode("utf-8-sig"))
    assert row.items() >= expected.items()
    pdf_text = " ".join(extract_page_texts(export_report(context, [case], ReportFormat.PDF)))
    fhir_text = json.dumps(json.loads(export_report(context, [case], ReportFormat.FHIR))["note"])
    for text in (pdf_text, fhir_text):
        assert all(value in text for value in ("ypT1c", "ypN0(i+)", "RCB class at surgery", "Outcome at surgery"))
    with pytest.raises(InputError, match="keeps the prediction"):
        edit_case(context, case.latest_version, {})


def test_invalid_entries_are_refused(context):
    record_outcome(context, get_latest_version(context, "007"), {"outcome": "pcr"})
    version = get_latest_version(context, "007")
    for texts, message in [
        ({"ypt": "cT2"}, "clinical stage"),
        ({"ypt": "2", "ypn": "1", "outcome": "pcr"}, "contradict"),
        ({"ypt": "0", "ypn": "0", "rcb_class": "III"}, "contradict"),
        ({"outcome": "residual"}, "Give a reason"),
        (get_outcome_entries(version), "Nothing has changed"),
    ]:
        with pytest.raises(InputError, match=message):
            record_outcome(context, version, texts)
    assert get_latest_version(context, "007") == version


def test_later_imports_complete_an_outcome_without_a_reason(context):
    import_table(context, "patient_id,ypT,rcb_class\n007,ypTis,\n7,,II\nZoë-Ω-Ж,2,\n")
    import_table(context, "patient_id,ypT,ypN\n007,,0\n7,1b,0\nZoë-Ω-Ж,,1a\n")
    assert import_table(context, "patient_id,pCR\n7,no\n007,yes\n").unchanged_count == 2
    outcomes = [get_surgical_results(context, patient_id)["outcome"] for patient_id in ("007", "7", "Zoë-Ω-Ж")]
    assert outcomes == ["pcr", "early", "advanced"]
    assert len(import_table(context, "patient_id,pCR\n7,yes\n007,no\n").corrections) == 2


def test_unused_numeric_column_beside_an_outcome_does_not_rescore(context):
    original = get_latest_version(context, "007")
    update_site_settings(context, epsilon=0.3, tau=2)
    import_table(context, "patient_id,pCR,blocks examined\n007,yes,14\n7,no,12\n")
    version = get_latest_version(context, "007")
    assert version.record["features"] == {"blocks examined": 14}
    assert (version.result, version.scored_at) == (original.result, original.scored_at)


def test_stream_pairs_outcome_with_last_prediction_before_it(context):
    import_table(context, "patient_id,er,pr,her2\n007,negative,negative,positive\n")
    preoperative = get_latest_version(context, "007")
    import_table(context, "patient_id,ypT\n007,0\n")
    edit_case(context, get_latest_version(context, "007"), {"grade": 3})
    import_table(context, "patient_id,age,outcome\n007,,pcr\n=1+1,,early\nsynthetic-1,50,advanced\n")

    records = {record.patient_id: record for record in stream_outcome_records(open_repository(context))}
    assert {patient_id: (record.timing, record.is_synthetic) for patient_id, record in records.items()} == {
        "007": (PredictionTiming.PROSPECTIVE, False),
        "=1+1": (PredictionTiming.MISSING, False),
        "synthetic-1": (PredictionTiming.RETROSPECTIVE, True),
    }
    version = records["007"].version
    assert (version.result, version.record, version.scored_at) == (
        preoperative.result,
        preoperative.record,
        preoperative.scored_at,
    )
    assert version.result != get_latest_version(context, "007").result
    assert records["007"].recorded_at == get_case(context, "007").versions[2].saved_at
    assert records["synthetic-1"].version is None
    assert list_postoperative_scorings(context) == {
        "007": PostoperativeScoring(preoperative.result.last_stage.probability),
        "synthetic-1": PostoperativeScoring(None),
    }


def test_prediction_given_before_surgery_stays_in_every_export_after_rescoring(context):
    original = get_latest_version(context, "007")
    import_table(context, "patient_id,pCR\n007,yes\n7,no\n")
    assert list_case_notices(get_case(context, "007")) == []
    edit_case(context, get_latest_version(context, "007"), {"er": "negative", "pr": "negative", "her2": "positive"})

    case, expected_text = get_case(context, "007"), describe_probability(original.result)
    assert describe_probability(case.latest_version.result) != expected_text
    pdf_text = " ".join(" ".join(extract_page_texts(export_report(context, [case], ReportFormat.PDF))).split())
    fhir_notes = json.loads(export_report(context, [case], ReportFormat.FHIR))["note"]
    for text in (pdf_text, " ".join(note["text"] for note in fhir_notes).replace("\\", "")):
        assert expected_text in text.partition("given before surgery (version 1")[2]
    exported_csv = export_worklist(context, SpreadsheetFormat.CSV).decode("utf-8-sig")
    rows = {row["patient_id"]: row for row in csv.DictReader(io.StringIO(exported_csv))}
    assert float(rows["007"]["given_probability"]) == pytest.approx(original.result.last_stage.probability, abs=1e-4)
    assert rows["007"]["given_at"] == original.scored_at != rows["007"]["scored_at"]
    assert rows["7"]["given_at"] == rows["7"]["scored_at"] and not rows["Zoë-Ω-Ж"]["given_at"]
    assert import_table(context, exported_csv).planned_rows == []


def test_side_column_or_model_reassignment_does_not_rescore_after_surgery(context):
    original = get_latest_version(context, "007")
    table = read_patients(b"patient_id,laterality,pCR\n007,left,yes\n")
    for _ in range(2):  # The outcome is in the row, and then in the case.
        plan = plan_import(context, table, model_name="radiomics", reassign_model=True)
        apply_import(context, plan, allow_model_change=True)
    version = get_latest_version(context, "007")
    assert (version.number, version.record["fields"]["laterality"]) == (2, "left")
    assert (version.result, version.scored_at) == (original.result, original.scored_at)


def test_withdrawn_surgical_result_does_not_end_the_preoperative_period(context):
    for texts in ({"outcome": "pcr"}, {"outcome": ""}):
        record_outcome(context, get_latest_version(context, "007"), texts, reason="Wrong case")
    import_table(context, "patient_id,er,pr,her2\n007,negative,negative,positive\n")
    record_outcome(context, get_latest_version(context, "007"), {"outcome": "residual"})
    [record], case = stream_outcome_records(open_repository(context)), get_case(context, "007")
    assert record.version.number == case.last_preoperative_version.number == 4
    assert record.recorded_at == case.latest_version.saved_at
    assert list_postoperative_scorings(context) == {}
