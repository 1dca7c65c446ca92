"""The result with the slide, through a case's life. Features are written to the cache, so nothing is encoded."""

import json
import shutil

import numpy as np
import pytest

from core.application.cases import (
    ReportFormat,
    apply_import,
    build_report,
    edit_case,
    get_case,
    link_slide,
    plan_import,
)
from core.application.slides.case_results import (
    SlidesNotEncodedError,
    remove_case_slide,
    select_response_model,
    update_slide_result,
)
from core.application.slides.library import set_entered_mpp
from core.application.slides.prediction import predict_slides
from core.application.slides.runs import install_run
from core.fusion import WithheldReason
from core.mil import SlideModel
from core.mil.heatmap_scoring import get_encoding_settings
from core.reports.slides.predictions import render_predictions_text
from core.reports.slides.with_slide import list_with_slide_cautions
from core.slides import Slide, SlideStore, read_features
from core.slides.feature_files import write_features
from core.tables import read_patients
from tests.support.cases import get_latest_version, import_table
from tests.support.fusion_cohorts import train_with_clinical_columns, write_clinical_cohort
from tests.support.pdf import extract_page_texts
from tests.support.slide_cohorts import generate_tiles
from tests.support.slide_images import create_stroma_image, write_pyramid

CASES_CSV = "patient_id,age,tumour_size_mm,ct,cn,hr,her2\nA,50,30,2,0,negative,negative\n"


@pytest.fixture
def model(context, tmp_path, tiny_encoder):
    cohort_paths = write_clinical_cohort(tmp_path, encoder=str(tiny_encoder))
    train_with_clinical_columns(context, tmp_path / "response", *cohort_paths)
    install_run(context, tmp_path / "response")
    import_table(context, CASES_CSV)
    return SlideModel(tmp_path / "response")


def link_new_slide(context, model, label, seed, offset=0.0, is_encoded=True):
    store = SlideStore(context.data_directory)
    slide_id = store.save_upload(
        write_pyramid(model.directory.parent / "a.tiff", create_stroma_image((448 + seed, 448)))
    )
    if is_encoded:
        path = store.get_features_path(Slide(store.get_upload_path(slide_id)), get_encoding_settings(model))
        features = generate_tiles(label, np.random.default_rng(seed), 2.0) + offset
        metadata = {"encoder": model.source.encoder, "cache_key": path.stem, "slide_digest": slide_id}
        write_features(path, features, np.zeros((30, 2), int), **metadata)
    link_slide(context, "A", slide_id, caption="")
    return slide_id


def update_case(context):
    update_slide_result(context, get_case(context, "A"))
    return get_latest_version(context, "A")


def edit_fields(context, **fields):
    edit_case(context, get_latest_version(context, "A"), fields, reason="Corrected")
    return get_latest_version(context, "A").with_slide


def test_result_follows_slides_and_clinical_values(context, model):
    first_version, responder_id = get_latest_version(context, "A"), link_new_slide(context, model, 1, seed=1)
    alone = update_case(context)
    assert (alone.number, alone.result) == (2, first_version.result)
    assert alone.with_slide.stage.probability > 0.7 and alone.with_slide.stage.set == ("pcr",)
    assert update_case(context).number == 2

    other_id = link_new_slide(context, model, 0, seed=2)
    pooled = update_case(context).with_slide
    assert pooled.evidence.tile_count == 60 and pooled.stage.probability < alone.with_slide.stage.probability
    remove_case_slide(context, "A", other_id)
    restored = get_latest_version(context, "A")
    assert (restored.number, restored.with_slide) == (4, alone.with_slide)

    assert edit_fields(context, regimen="AC-T + pembro").stage.probability > alone.with_slide.stage.probability
    assert edit_fields(context, her2="pending").withheld_reason is WithheldReason.NO_BIOPSY_RESULT
    assert edit_fields(context, her2="positive").withheld_reason is WithheldReason.UNSEEN_SUBTYPE
    assert edit_fields(context, her2="negative").stage
    remove_case_slide(context, "A", responder_id)
    assert get_latest_version(context, "A").with_slide is None


def test_training_slide_gets_a_caution(context, tmp_path, tiny_encoder):
    labels_path, feature_directory = write_clinical_cohort(tmp_path, encoder=str(tiny_encoder))
    digest = Slide(write_pyramid(tmp_path / "training.tiff", create_stroma_image((449, 448)))).digest
    bag = read_features(path := feature_directory / "bag-00001.h5")
    write_features(path, bag.features, bag.coords, encoder=str(tiny_encoder), slide_digest=digest)
    train_with_clinical_columns(context, tmp_path / "response", labels_path, feature_directory)
    install_run(context, tmp_path / "response")
    import_table(context, CASES_CSV)
    model = SlideModel(tmp_path / "response")
    assert digest not in (model.directory / "manifest.json").read_text()

    link_new_slide(context, model, 1, seed=2)
    assert "training cohort" not in str(list_with_slide_cautions(update_case(context)))
    assert link_new_slide(context, model, 1, seed=1) == digest
    assert "training cohort" in str(list_with_slide_cautions(update_case(context)))

    predictions = predict_slides(context, model, {"seen": [path], "unknown": [feature_directory / "bag-00003.h5"]})
    lines = render_predictions_text(predictions).splitlines()
    assert [line.endswith("In the training cohort.") for line in lines[:2]] == [True, False]


def test_result_survives_relinking_but_not_a_scale_correction(context, model):
    slide_id = link_new_slide(context, model, 1, seed=1)
    version, path = update_case(context), SlideStore(context.data_directory).get_upload_path(slide_id)
    link_slide(context, "A", slide_id, caption="Another map")
    set_entered_mpp(context, path, Slide(path).mpp)
    [link] = get_case(context, "A").slides
    assert link.caption == "Another map" and link.attention_png and update_case(context).token == version.token

    set_entered_mpp(context, path, 0.25)
    assert get_latest_version(context, "A").with_slide is None
    with pytest.raises(SlidesNotEncodedError):
        update_case(context)


def test_reports_show_result_beside_stage_3_until_model_is_removed(context, model):
    slide_id = link_new_slide(context, model, 1, seed=1)
    update_case(context)
    link_slide(context, "A", slide_id, caption="", heatmap_png=get_case(context, "A").slides[0].attention_png)
    link_new_slide(context, model, 0, seed=2, is_encoded=False)
    probability = edit_fields(context, size_mid_mm=10).stage.probability
    cases = [get_case(context, "A")]
    *_, slide_page = extract_page_texts(build_report(cases, ReportFormat.PDF))
    assert all(text in slide_page for text in (f"{probability:.0%}", "Attention map", "Stage 3 is later evidence"))
    assert "not in this result yet: 1" in slide_page and "Slide heatmap" not in slide_page
    predictions = json.loads(build_report(cases, ReportFormat.FHIR))["prediction"]
    percentages = {entry["outcome"]["text"]: entry["probabilityDecimal"] for entry in predictions}
    assert percentages["pCR, with the slide"] == round(100 * probability, 1)

    shutil.rmtree(context.models.local_directory / "response")
    assert select_response_model(context, cases[0]) is None and update_case(context).with_slide is None


def test_result_is_withheld_for_unfamiliar_slide_or_other_clinical_model(context, model):
    unfamiliar_id = link_new_slide(context, model, 1, seed=1, offset=20.0)
    assert update_case(context).with_slide.withheld_reason is WithheldReason.SLIDE_MODEL_ABSTAINED
    remove_case_slide(context, "A", unfamiliar_id)
    link_new_slide(context, model, 1, seed=2)
    assert update_case(context).with_slide.stage
    plan = plan_import(context, read_patients(CASES_CSV.encode()), model_name="radiomics", reassign_model=True)
    apply_import(context, plan, allow_model_change=True)
    assert get_latest_version(context, "A").with_slide.withheld_reason is WithheldReason.OTHER_CLINICAL_MODEL

    link_new_slide(context, model, 1, seed=3, is_encoded=False)
    with pytest.raises(SlidesNotEncodedError):
        update_case(context)
