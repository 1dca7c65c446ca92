"""Cases, settings and jobs stored by release 0.1.0 remain usable."""

import json
import time

import pytest

from tests.release import internals, outputs
from tests.release.comparison import assert_data_and_text_match, assert_data_matches
from tests.release.outputs import convert_to_json_types, hash_files, read_expected, run_command

JOB_TIMEOUT_SECONDS = 300

pytestmark = pytest.mark.usefixtures("data_directory")


def resume_and_wait(job_directory):
    assert internals.get_job_state(job_directory) == ("interrupted", None)
    internals.resume_background_job(job_directory)
    deadline = time.monotonic() + JOB_TIMEOUT_SECONDS
    try:
        while internals.get_job_state(job_directory)[0] == "running" and time.monotonic() < deadline:
            time.sleep(0.1)
        return internals.get_job_state(job_directory)
    finally:
        internals.cancel_background_job(job_directory)


def test_list_export_and_fhir_match_release(tmp_path):
    assert_data_matches(outputs.collect_case_outputs(tmp_path), read_expected("cases"))


def test_export_and_fhir_wording_matches_release(tmp_path):
    assert_data_and_text_match(outputs.collect_case_outputs(tmp_path), read_expected("cases"))


def test_stored_versions_are_read_unchanged():
    """A saved result records what the clinician was shown, so its text must survive any rewording."""
    expected = read_expected("stored-cases")
    actual = {patient_id: internals.read_case(patient_id) for patient_id in expected}
    assert_data_and_text_match(convert_to_json_types(actual), expected, tolerance=0)


def test_site_settings_are_read_unchanged():
    assert_data_and_text_match(internals.read_site_settings(), read_expected("site-settings"), tolerance=0)


def test_follow_up_import_uses_site_model_and_settings(data_directory, tmp_path):
    digests = hash_files(data_directory / "models")
    assert_data_matches(outputs.collect_follow_up_outputs(tmp_path), read_expected("follow-up"))
    assert hash_files(data_directory / "models") == digests


def test_pdf_report_renders_released_cases(tmp_path):
    from pypdf import PdfReader

    run_command("cases", "report", "--out", tmp_path / "report.pdf")
    text = "".join(page.extract_text() for page in PdfReader(tmp_path / "report.pdf").pages)
    assert [patient_id for patient_id in read_expected("stored-cases") if patient_id not in text] == []
    assert "Synthetic correction" in text


def test_delete_removes_linked_slide_files(data_directory):
    [slide] = read_expected("stored-cases")["SYNTHETIC-CASE-1"]["slides"]
    slide_directory = data_directory / "slides" / slide["slide_id"]
    assert slide_directory.is_dir()
    run_command("cases", "delete", "SYNTHETIC-CASE-1", "--yes")
    assert not slide_directory.exists()


def test_interrupted_training_job_resumes():
    assert resume_and_wait(internals.get_training_job_directory(outputs.TRAINING_JOB_NAME)) == ("done", None)
    result = run_command("predict", outputs.PATIENTS_CSV, "--model", outputs.TRAINING_JOB_NAME, "--format", "json")
    assert {row["model"] for row in json.loads(result.stdout)} == {outputs.TRAINING_JOB_NAME}


def test_interrupted_encoding_job_resumes(data_directory):
    [job_directory] = data_directory.glob("slides/*/*.job")
    assert resume_and_wait(job_directory) == ("done", None)
