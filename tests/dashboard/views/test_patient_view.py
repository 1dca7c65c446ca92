import json
import subprocess
from pathlib import Path

import pandas as pd
import pytest
from playwright.sync_api import expect

from core.clinical import FIELD_LABELS
from core.datasets.duke import import_duke
from core.sequential import predict
from core.sequential.inference.examples import build_example_patients
from core.sequential.model.storage import save_model
from core.sequential.model_builder import build_model
from core.sequential.training.splits import split_stratified
from core.tables import write_csv, write_xlsx
from tests.support.browser import (
    click_button,
    download_file,
    fill_field,
    map_column,
    navigate_to,
    open_view,
    select_option,
    upload_file,
    wait_until_idle,
)
from tests.support.pdf import extract_page_texts
from tests.support.server import NEORESPONSE_EXECUTABLE, run_server
from tests.support.table_cohorts import build_cohort

GRADE_COMPONENTS = ["tubule", "nuclear", "mitotic"]


@pytest.fixture(scope="module")
def isolated_server(tmp_path_factory):
    """For the tests that save a case or check which libraries are loaded."""
    with run_server(tmp_path_factory.mktemp("server")) as module_server:
        yield module_server


def get_answer(page):
    return page.locator(".nr-answer")


def expect_p_values(page, stage_number, p_values):
    labels = page.locator(".nr-p-values").nth(stage_number - 1).locator("b")
    expect(labels).to_have_text([f"p = {p_value:.3f}" for p_value in p_values.values()])


def expect_entry(page, label, text):
    expect(page.get_by_label(label, exact=True)).to_have_value(text)


def upload_frame(page, frame, path):
    path.write_text(write_csv(frame))
    upload_file(page, path)


def test_view_matches_predict_command_for_held_out_duke_patient(page, isolated_server, shared_data, tmp_path):
    duke = import_duke(shared_data / "duke")
    train_indices, test_indices = split_stratified(duke["outcome"].to_numpy(str), 0.1, 0)
    model, _ = build_model(build_cohort(duke.iloc[train_indices]), tmp_path / "work", split_count=1)
    model_directory = isolated_server.context.models.local_directory / "held-out"
    model_directory.mkdir(parents=True)
    save_model(model, model_directory)
    patient_frame = duke.iloc[test_indices].dropna(subset=["age", "ct", "cn", *GRADE_COMPONENTS]).iloc[:1]
    patient = patient_frame.iloc[0]
    radiomics_frame = patient_frame[["patient_id", *model.feature_names]]
    (tmp_path / "radiomics.xlsx").write_bytes(write_xlsx(radiomics_frame))

    biopsy_frame = patient_frame[[*radiomics_frame, "cn", "er", "pr", "her2", *GRADE_COMPONENTS]]
    (tmp_path / "rows.csv").write_text(write_csv(pd.concat([radiomics_frame.assign(patient_id="A"), biopsy_frame])))
    command = [NEORESPONSE_EXECUTABLE, "predict", tmp_path / "rows.csv", "--model", model_directory, "--format", "json"]
    expected_referral, expected = json.loads(subprocess.run(command, capture_output=True, check=True).stdout)

    open_view(page, isolated_server, "patient")
    select_option(page, "Model", "held-out")
    upload_file(page, tmp_path / "radiomics.xlsx")
    expect(get_answer(page)).to_contain_text("Biopsy referral.")
    expect_p_values(page, 1, expected_referral["stage1"]["p_values"])

    fill_field(page, "cN", f"N{patient['cn']:.0f}")
    for name in ("er", "pr", "her2"):
        fill_field(page, name.upper(), patient[name])
    page.get_by_text("More fields").click()
    for component in GRADE_COMPONENTS:
        wait_until_idle(page)
        page.get_by_label(FIELD_LABELS[component], exact=True).fill(f"{patient[component]:.0f}")
    # This click both commits the last entry and removes the inputs. No entry may be lost, then or on a later run.
    page.get_by_text("More fields").click()
    wait_until_idle(page)
    navigate_to(page, "Home")
    navigate_to(page, "Patient")
    assert expected["status"] == "complete"
    expect_p_values(page, 2, expected["stage2"]["p_values"])
    expect(get_answer(page).locator("strong")).to_have_text(f"{expected['stage2']['probabilities']['pcr']:.0%}")
    expect(get_answer(page).locator("b")).to_have_text(expected["conclusion"]["headline"])
    expect(page.locator(".nr-people").nth(1).locator("i")).to_have_count(100)

    assert patient["patient_id"] not in page.url
    isolated_server.assert_no_errors_logged()
    if (memory_map_path := Path(f"/proc/{isolated_server.process.pid}/maps")).exists():
        assert "pyarrow" in memory_map_path.read_text()
        assert "libtorch" not in memory_map_path.read_text()


@pytest.mark.extended
def test_entries_follow_their_patient_through_navigation_remapping_and_correction(page, server, tmp_path):
    examples, path = build_example_patients(), tmp_path / "patients.csv"
    frame = examples.to_frame().assign(patient_id=["**A** <b>", "B", "C"]).rename(columns={"age": "Jahre"})
    open_view(page, server, "patient")
    upload_frame(page, frame, path)
    expect(page.get_by_role("heading", name="**A** <b>")).to_be_visible()
    fill_field(page, "ER", "5%")
    answer_with_biopsy = get_answer(page).inner_text()
    page.get_by_label("Ki-67 (%)").fill("30")  # Committed only by the click that leaves the page.
    navigate_to(page, "Site settings")
    navigate_to(page, "Patient")
    expect_entry(page, "Ki-67 (%)", "30")
    fill_field(page, "Ki-67 (%)", "")
    expect(get_answer(page)).to_have_text(answer_with_biopsy, use_inner_text=True)

    select_option(page, "Patient", "B")
    expect_entry(page, "ER", "")
    fill_field(page, "HER2", "3+")
    map_column(page, "Jahre", "Age")
    for label, text in (("Patient ID", "B"), ("Age (years)", "41"), ("HER2", "3+")):
        expect_entry(page, label, text)
    expect_p_values(page, 1, predict(examples)[1].stage1.p_values)

    corrected = frame.assign(Jahre=[58, 42, 52], her2="negative").iloc[[1, 0, 2]]
    upload_frame(page, corrected, path)
    for label, text in (("Patient ID", "B"), ("Age (years)", "42"), ("HER2", "3+"), ("ER", "")):
        expect_entry(page, label, text)
    expect(page.get_by_text("Your entry replaces the table's HER2: negative.")).to_be_visible()
    select_option(page, "Patient", "**A** <b>")
    expect_entry(page, "ER", "5%")

    upload_frame(page, corrected.assign(BreastVol=850.0), path)
    expect(page.get_by_role("alert").filter(has_text="Row 3, column BreastVol")).to_be_visible()
    expect(page.locator(".nr-p-values")).to_have_count(0)


def test_typed_report_wording_is_shown_back_validated_and_downloaded(page, server):
    open_view(page, server, "patient")
    page.get_by_text("Type it in").click()
    fill_field(page, "Patient ID", "007")
    expect(page.get_by_text("Enter the age, tumour size, cT or cN")).to_be_visible()
    for label, text, meaning in (
        ("Tumour size (mm)", "22,5", "22.5 mm"),
        ("ER", "<1%", "negative (<1%)"),
        ("PR", "0/8", "negative (Allred 0)"),
        ("HER2", "2+", "pending (IHC 2+)"),
        ("Regimen", "AC-T", "anthracycline"),
    ):
        fill_field(page, label, text)
        expect(page.get_by_text(f"Read as {meaning}")).to_be_visible()
    select_option(page, "Menopause", "postmenopausal")

    page.get_by_label("ER", exact=True).fill("Allred 5+3")  # Committed only by the click that follows.
    report = " ".join(" ".join(extract_page_texts(download_file(page, "PDF report"))).split())
    assert "Allred 8" in report and "<1%" not in report and "postmenopausal" in report

    downloads = []
    page.on("download", lambda download: downloads.append(download))
    page.get_by_label("ER", exact=True).fill("150%")
    click_button(page, "PDF report")
    expect(page.get_by_role("alert")).to_contain_text("Correct the entry for ER")
    expect(page.locator(".nr-answer, .nr-p-values")).to_have_count(0)
    for label in ("Save as a case", "PDF report", "FHIR"):
        expect(page.get_by_role("button", name=label)).to_have_count(0)
    fill_field(page, "ER", "0,5")
    expect(page.get_by_text("Read as negative (0.5%)")).to_be_visible()
    assert not downloads

    fill_field(page, "Patient ID", "0007")
    expect(get_answer(page)).to_have_count(0)
    click_button(page, "Same patient")
    expect_entry(page, "ER", "0,5")
    expect_entry(page, "Menopause", "postmenopausal")
    fill_field(page, "Patient ID", "8")
    click_button(page, "Another patient")
    expect_entry(page, "ER", "")


def test_three_stages_reach_the_page_the_report_and_what_if(page, server):
    open_view(page, server, "patient")
    page.get_by_text("Synthetic example").first.click()
    click_button(page, "Fill in")
    stage2_p_values = page.locator(".nr-p-values").nth(1).inner_text()
    page.get_by_label("Early size (mm)", exact=True).fill("26.5")
    fill_field(page, "Mid-treatment size (mm)", "No residual enhancement")
    expect(get_answer(page)).to_contain_text("Probability of pCR with the mid-treatment scan")
    expect(page.locator(".nr-course")).to_contain_text("0 mm (-100%)")
    expect(page.locator(".nr-p-values")).to_have_count(3)
    assert page.locator(".nr-p-values").nth(1).inner_text() == stage2_p_values
    expect(page.get_by_text("pCR by regimen")).to_have_count(0)
    [report] = extract_page_texts(download_file(page, "PDF"))
    assert f"scan: {get_answer(page).locator('strong').inner_text()}" in report
    assert report.count("26.5 mm") == 2
    expect(page.get_by_role("button", name="Save as a case")).to_have_count(0)
    navigate_to(page, "What if")
    page.get_by_role("tab", name="Stage 3").click()
    expect(page.get_by_text("Stage 3 set", exact=True)).to_be_visible()
    expect(page.get_by_text("Mid-treatment: diameter and volume")).to_be_visible()


@pytest.mark.extended
def test_slicer_patients_are_named_by_the_user_and_share_no_entries(page, isolated_server, shared_data, tmp_path):
    path = tmp_path / "export.tsv"
    export = (shared_data / "failing-inputs/tables/slicer-size-row.tsv").read_text()
    open_view(page, isolated_server, "patient")
    path.write_text(export)
    upload_file(page, path)
    expect_entry(page, "Patient ID", "")
    fill_field(page, "Patient ID", "First")
    fill_field(page, "ER", "90%")
    click_button(page, "Save as a case")
    click_button(page, "Save to the worklist")
    expect(page.get_by_role("heading", level=1)).to_have_text("First")

    navigate_to(page, "Patient")
    path.write_text(export.replace("27.4", "31.5"))
    upload_file(page, path)
    click_button(page, "Another patient")
    for label, text in (("Patient ID", ""), ("ER", ""), ("Tumour size (mm)", "31.5")):
        expect_entry(page, label, text)

    (tmp_path / "unusable.csv").write_text("foo,bar\n1,2\n")
    upload_file(page, tmp_path / "unusable.csv")
    click_button(page, "Use only unusable.csv")
    expect(page.get_by_text("Check its columns")).to_be_visible()
    isolated_server.assert_no_errors_logged()
