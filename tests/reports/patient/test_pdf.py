import io
from dataclasses import astuple, replace

import pytest
from PIL import Image

from core.application.cases import edit_case, get_case, link_slide
from core.clinical import RESEARCH_USE
from core.reports.patient import pdf
from core.reports.patient.pdf import build_pdf_report
from core.reports.patient.wording import describe_inputs
from core.reports.percent_rounding import round_to_percentages
from core.sequential.inference.summary import describe_probability, list_remarks
from core.tables import read_patients
from tests.release.outputs import FIXTURES, PATIENTS_CSV
from tests.support.cases import get_latest_version, import_table, sign_in
from tests.support.pdf import extract_page_texts, read_pages

POINTS_PER_MM = 72 / 25.4


@pytest.fixture
def heatmap_png():
    buffer = io.BytesIO()
    Image.new("RGB", (400, 90), "purple").save(buffer, "PNG")
    return buffer.getvalue()


def test_each_case_has_one_page_that_matches_its_result(cases):
    for case, text in zip(cases.values(), extract_page_texts(build_pdf_report([*cases.values()])), strict=True):
        version = case.latest_version
        result = version.result
        assert case.patient_id in text and RESEARCH_USE in text and result.model_digest[:12] in text
        assert all(part in text for part in astuple(result.statement)) and version.model_limits[-1] in text
        assert describe_probability(result) in text and all(remark in text for remark in list_remarks(result))
        assert version.model_limits[0] in text
        assert all(f"{label} {value}" in text for label, value in describe_inputs(version.record))
        for stage in filter(None, (result.stage1, result.stage2)):
            assert all(f"{p_value:.3f}" in text for p_value in stage.p_values.values())
        if result.stage1:
            assert f"{round_to_percentages((result.stage2 or result.stage1).probabilities)['pcr']} pCR" in text
            assert str(version.explanation.contributions[0]) in text


def test_full_case_fits_on_one_page_and_leads_with_probability(context):
    import_table(context, "patient_id,age,tumour_size_mm,ct,cn\nA,52,38,2,1\n")
    pathology = "er,pr,her2,grade,histology,ki67,regimen\nA,3%,<1%,2+ FISH amplified,3,ductal,40%,TCHP"
    import_table(context, f"patient_id,{pathology}\n")
    edit_case(context, get_latest_version(context, "A"), {"age": 53}, reason="typing error")
    case = get_case(context, "A")
    [text] = extract_page_texts(build_pdf_report([case]))
    result = case.latest_version.result
    ordered_texts = [describe_probability(result), result.statement.headline, "p-value", "Prediction set"]
    assert sorted(ordered_texts, key=text.index) == ordered_texts
    assert "ER positive (3%)" in text and "taxane + platinum" in text and "not used by this model: Ki-67" in text
    assert "dual HER2 blockade (planned)" in text and "not advice" in text and result.model_basis in text


def test_long_and_non_latin_text_fits_and_every_slide_prints(context, heatmap_png):
    patient_id = "Müller Ελένη Жанна 李 " + "W" * 70
    import_table(context, f"patient_id,age\n{patient_id},50\n")
    version = get_latest_version(context, patient_id)
    edit_case(sign_in(context, "Şebnem"), version, {"age": 51}, reason="**long** " * 500)
    for slide_id in "ab":
        link_slide(context, patient_id, slide_id * 32, caption=f"Slide {slide_id}.", heatmap_png=heatmap_png)

    content = build_pdf_report([get_case(context, patient_id)])
    text, slides_text = extract_page_texts(content)
    assert "Müller Ελένη Жанна [U+674E]" in text and text.count("W") >= 70
    assert "by Şebnem. Age: 50 → 51. Reason: **long**" in text
    assert "Slide a." in slides_text and "Slide b." in slides_text and read_pages(content)[1].images
    assert "Nuclear pleomorphism unknown" in text


@pytest.mark.parametrize(("input_count", "page_count"), [(30, 1), (400, 3)])
def test_any_number_of_inputs_prints_within_the_margins(cases, monkeypatch, input_count, page_count):
    inputs = [(f"Input {index}", f"value-{index}") for index in range(input_count - 1)]
    inputs.append(("Regimen", "docetaxel, carboplatin, trastuzumab and pertuzumab"))
    monkeypatch.setattr(pdf, "describe_inputs", lambda record: inputs)
    content = build_pdf_report([cases["7"]])

    texts = extract_page_texts(content)
    assert len(texts) == page_count and all(RESEARCH_USE in text for text in texts)
    assert all(f"{label} {value}" in " ".join(texts) for label, value in inputs)

    value_positions = []

    def record_position(text, current_matrix, text_matrix, *_):
        if "value-" in text:
            value_positions.append((text_matrix[4] / POINTS_PER_MM, 297 - text_matrix[5] / POINTS_PER_MM))

    read_pages(content)[0].extract_text(visitor_text=record_position)
    assert value_positions and all(x < 195 and 140 < y < 260 for x, y in value_positions)


def test_recalibrated_model_is_named_as_such(context):
    table = read_patients(PATIENTS_CSV).take([0])
    import_table(context, table, model_name=str(FIXTURES / "table-models" / "recalibrated"))
    [text] = extract_page_texts(build_pdf_report([get_case(context, table.fields["patient_id"][0])]))
    assert "recalibrated on 120" in text.lower()


def test_example_is_labelled_synthetic(cases):
    [text] = extract_page_texts(build_pdf_report([replace(cases["7"], is_synthetic=True)]))
    assert "Synthetic example" in text
