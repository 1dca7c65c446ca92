import pytest
from playwright.sync_api import expect

from core.sequential import load_model
from tests.support.browser import (
    click_button,
    download_file,
    fill_field,
    map_column,
    navigate_to,
    open_options,
    open_view,
    select_option,
    upload_file,
    wait_until_idle,
)
from tests.support.server import run_server
from tests.support.site_cohorts import build_site_frame

TRAINING_TIMEOUT_MS = 300_000


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    """Not the session's server, since these tests install models."""
    with run_server(tmp_path_factory.mktemp("server")) as module_server:
        yield module_server


def test_column_mapping_validation_and_recalibration(page, server, tmp_path):
    cohort_path = tmp_path / "site.csv"
    site = build_site_frame(80).rename(columns={"age": "Lebensjahre", "original_firstorder_Mean": "ctDNA"})
    site.assign(her2=(site["her2"] == "positive").astype(int)).to_csv(cohort_path, index=False, sep=";", decimal=",")
    open_view(page, server, "local_cohort")
    assert download_file(page, "Blank template").startswith(b"PK")
    upload_file(page, cohort_path)
    page.get_by_text("HER2-positive", exact=True).click()
    click_button(page, "Continue", exact=True)
    expect(page.get_by_text("Model routine uses tumour size, ER")).to_be_visible()

    map_column(page, "Lebensjahre", "Age")
    navigate_to(page, "Patient")
    navigate_to(page, "Local cohort")
    expect(page.get_by_text("Model routine uses age, tumour size")).to_be_visible()
    assert b"Drift from training" in download_file(page, "Report")

    page.get_by_text("Other measurements during treatment").click()
    wait_until_idle(page)  # The expander is still opening.
    combobox = page.get_by_test_id("stMultiSelect").filter(has_text="Early visit").get_by_role("combobox")
    open_options(page, combobox)
    page.get_by_role("option", name="ctDNA").click()
    page.keyboard.press("Escape")
    wait_until_idle(page)
    click_button(page, "Recalibrate and save")
    expect(page.get_by_text("Saved as routine-local")).to_be_visible()
    assert load_model(server.context.models.local_directory / "routine-local").stage3.columns == {"ctDNA": "early"}
    assert b"After recalibration" in download_file(page, "Report")
    select_option(page, "Model", "routine-local")
    expect(page.get_by_text("has seen some of these patients")).to_be_visible()
    expect(page.get_by_role("button", name="Recalibrate and save")).to_have_count(0)

    build_site_frame(60, seed=1).to_csv(cohort_path, index=False)
    upload_file(page, cohort_path)
    expect(page.get_by_text("Model routine on 60 patients")).to_be_visible()
    expect(page.get_by_text("Saved as")).to_have_count(0)
    assert "SYN-" not in server.log
    server.assert_no_errors_logged()


@pytest.mark.extended
def test_training_on_joined_files_continues_after_a_reload(page, server, tmp_path):
    site = build_site_frame(80)
    features_path, clinical_path = tmp_path / "features.csv", tmp_path / "clinical.xlsx"
    features = site.filter(regex="patient_id|original").assign(Target=(site["er"] == "positive").astype(int))
    features.to_csv(features_path, index=False)
    clinical = site[["patient_id", "age", "er"]].assign(outcome=(site["outcome"] == "pcr").astype(int))
    clinical["hospital"] = [f"Site {letter}" for letter in "ABCD"] * 20  # 4 fits, not one for each random split.
    clinical[2:].to_excel(clinical_path, index=False)
    open_view(page, server, "local_cohort")
    upload_file(page, [features_path, clinical_path])
    expect(page.get_by_text("not in every table: 2 of")).to_be_visible()
    page.get_by_text("1, then 0", exact=True).click()
    click_button(page, "Continue", exact=True)
    page.get_by_text("Train a model", exact=True).click()
    expect(page.get_by_text("Never used at stages 1 and 2 · 1")).to_be_visible()
    expect(page.get_by_role("button", name="Train", exact=True)).to_be_disabled()
    select_option(page, "Site column", "hospital")
    fill_field(page, "Name of the new model", "site")
    page.get_by_text("I confirm").click()
    wait_until_idle(page)
    click_button(page, "Train", exact=True, wait=False)
    expect(page.get_by_text("Training of the model “site”")).to_be_visible()

    page.reload()
    expect(page.get_by_text("Finished. Check the figures")).to_be_visible(timeout=TRAINING_TIMEOUT_MS)
    expect(page.get_by_text("Tested on 78 patients of 4 cohorts")).to_be_visible()
    model = load_model(server.context.models.local_directory / "site")
    assert model.classes == ("response", "no response")
    assert model.feature_names == ("original_firstorder_Mean", "original_glcm_Id")
    assert not any(b"SYN-" in path.read_bytes() for path in server.data_directory.rglob("*") if path.is_file())

    click_button(page, "Dismiss")
    expect(page.get_by_text("Training of the model “site”")).to_have_count(0)
    navigate_to(page, "Model card")
    select_option(page, "Model", "site")
    expect(page.get_by_text(f"Digest {model.digest[:12]}")).to_be_visible()
