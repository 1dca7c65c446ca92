"""What a result tells a clinician, under shipped, site and released models alike."""

import re

import pandas as pd
import pytest

from core.reports.patient.results_table import build_result_columns, build_results_table
from core.reports.percent_rounding import round_to_percentages
from core.sequential import load_model, predict
from core.sequential.inference import summary
from core.sequential.inference.examples import build_example_patients
from core.sequential.inference.scenarios import compare_regimens
from core.system.csv_cells import write_csv_columns
from core.tables import read_frame, read_patients, write_csv
from tests.release.outputs import FIXTURES
from tests.support.table_cohorts import build_synthetic_frame

TRIPLE_NEGATIVE = {"er": "negative", "pr": "negative", "her2": "negative"}
HER2_POSITIVE = {"er": "negative", "pr": "negative", "her2": "positive"}


@pytest.fixture(scope="module")
def routine():
    return load_model("routine")


@pytest.fixture(scope="module", params=["routine", "radiomics", "paper", "site", "released"])
def any_model(request):
    if request.param == "site":
        return request.getfixturevalue("model")
    return load_model(FIXTURES / "table-models/logistic" if request.param == "released" else request.param)


def build_table(model, *rows):
    """Return one patient for each of `rows`, which hold cells as a user would write them."""
    features = dict(zip(model.feature_names, model.ranges.quartiles.mean(axis=0), strict=True))
    defaults = {"age": "50", "ct": "cT2", "cn": "cN1", **features}
    return read_frame(pd.DataFrame({"patient_id": f"P{index}", **defaults, **row} for index, row in enumerate(rows)))


def predict_rows(model, *rows):
    return predict(build_table(model, *rows), model)


def test_lead_sentence_gives_the_probability_inside_its_interval(any_model):
    for result, title in zip(predict_rows(any_model, {}, TRIPLE_NEGATIVE), (" before the biopsy", ""), strict=True):
        pattern = rf"Probability of pCR{title}: (\d+)% \(95% interval (\d+)% to (\d+)%\)\."
        percentage, low, high = map(int, re.fullmatch(pattern, summary.describe_probability(result)).groups())
        assert low < percentage < high
        assert percentage == round_to_percentages(result.last_stage.probabilities)["pcr"]


def test_percentages_never_claim_certainty_and_match_the_icon_array():
    assert list(map(summary.format_percentage, (0.001, 0.344, 0.999))) == ["<1%", "34%", ">99%"]
    assert summary.format_interval(0.001, 0.004) == "<1%"
    assert round_to_percentages({"pcr": 0.344, "early": 0.333, "advanced": 0.323}) == {
        "pcr": 34,
        "early": 34,
        "advanced": 32,
    }


def test_ineligible_or_unreadable_row_is_blocked_alone_with_the_reason(any_model):
    reasons = [
        ({"cm": "M1"}, "distant metastasis"),
        ({"histology": "DCIS"}, "only in-situ disease"),
        ({"regimen": "letrozole"}, "endocrine therapy alone"),
        ({"regimen": "AC + zorblimab"}, "zorblimab"),
        ({"cm": "M1?"}, "column cm"),
    ]
    eligible = {"cm": "M0", "histology": "ductal", "regimen": "AC-T", **TRIPLE_NEGATIVE}
    *blocked, scored = predict_rows(any_model, *(eligible | row for row, _ in reasons), eligible)
    assert scored.status == "complete"
    for result, (_, reason) in zip(blocked, reasons, strict=True):
        assert (result.status, result.stage1, result.stage2) == ("blocked", None, None)
        assert reason in str(result.statement)


def test_unusual_patient_is_scored_with_a_notice(any_model):
    notices = [
        ({"sex": "male"}, "in men"),
        ({"ct": "cT4d"}, "inflammatory"),
        ({"age": "84"}, "aged 80"),
        ({"histology": "metaplastic"}, "type is rare"),
        ({"ct": "cT1a", "tumour_size_mm": "90"}, "does not fit the cT"),
    ]
    *flagged, usual = predict_rows(any_model, *(row for row, _ in notices), {})
    for result, (_, notice) in zip(flagged, notices, strict=True):
        assert result.stage1
        assert (notice in " ".join(result.notices), notice in " ".join(usual.notices)) == (True, False)


def test_result_is_provisional_exactly_while_the_subtype_is_unsettled(any_model):
    rows = [{"er": "positive"}, {**TRIPLE_NEGATIVE, "her2": "2+"}, {"er": "negative", "her2": "negative"}]
    for index, result in enumerate(predict_rows(any_model, *rows, {"er": "positive", "her2": "negative"}, {})):
        text = " ".join((summary.describe_probability(result), str(result.statement), *summary.list_remarks(result)))
        assert result.provisional == ("Provisional" in text) == (index < len(rows))


def test_receptor_range_matches_the_results_that_the_receptors_then_give(routine):
    planned = {"grade": "3", "regimen": "AC-T + pembrolizumab", "er": "negative", "pr": "negative"}
    before, triple_negative, pending, *settled = predict_rows(
        routine, {}, TRIPLE_NEGATIVE, planned, planned | {"her2": "positive"}, planned | {"her2": "negative"}
    )
    assert len(before.probability_by_subtype) == 4
    assert before.probability_by_subtype["triple-negative"] == pytest.approx(triple_negative.stage2.probability)
    assert re.search(r"between \d+% \(HR\+/HER2-\) and \d+% \(HR-/HER2\+\)", summary.describe_subtype_range(before))
    assert list(pending.probability_by_subtype) == ["HR-/HER2+", "triple-negative"]
    assert list(pending.probability_by_subtype.values()) == pytest.approx([item.stage2.probability for item in settled])
    assert triple_negative.probability_by_subtype == {}


def test_large_change_after_the_biopsy_is_remarked_on(any_model):
    luminal = {"er": "positive", "pr": "positive", "her2": "negative"}
    results = predict_rows(any_model, {"cn": "cN3", **HER2_POSITIVE}, {"cn": "cN3", **luminal})
    result = max(results, key=lambda item: abs(item.stage2.probability - item.stage1.probability))
    assert f"from {result.stage1.probability:.0%} to {result.stage2.probability:.0%}" in result.stage_change


def test_regimen_is_shown_as_drug_classes_and_a_blank_states_its_assumption(routine):
    rows = HER2_POSITIVE | {"regimen": "TCHP"}, HER2_POSITIVE, TRIPLE_NEGATIVE, {}, {"regimen": "TC"}
    assert list(map(summary.describe_regimen, predict_rows(routine, *rows))) == [
        "Planned regimen: taxane + platinum + trastuzumab + pertuzumab.",
        "No regimen was given, so this assumes standard chemotherapy + anti-HER2 therapy.",
        "No regimen was given, so this assumes standard chemotherapy.",
        "No regimen was given, so this assumes standard chemotherapy, with anti-HER2 therapy if HER2-positive.",
        "Planned regimen: taxane + cyclophosphamide. Until the biopsy results are in, standard treatment is assumed.",
    ]


def test_regimen_comparison_has_a_fixed_order_and_agrees_with_the_planned_result(routine):
    labels = []
    for regimen in ("AC-T", "AC-T + pembrolizumab"):
        patient = build_table(routine, TRIPLE_NEGATIVE | {"regimen": regimen})
        [result] = predict(patient, routine)
        estimates = compare_regimens(patient, routine, result)
        assert [item.probability for item in estimates if item.is_planned] == [pytest.approx(result.stage2.probability)]
        labels.append([item.label for item in estimates])
    assert labels[0] == labels[1]


def test_ignored_inputs_are_named_and_have_no_effect(routine):
    reported = {"er": "90%", "pr": "positive", "her2": "negative", "stils_percent": "20"}
    plain, extra = predict_rows(routine, reported, reported | {"er": "40%", "ki67_percent": "60", "menopause": "pre"})
    assert plain.stage2 == extra.stage2
    assert summary.describe_ignored_fields(extra) == (
        "Given, but not used by this model: menopause and Ki-67. "
        "This model reads ER only as positive or negative, not by percentage or score."
    )
    blank, given = predict_rows(load_model("paper"), {}, {"regimen": "TCHP"})
    assert (blank.regimen, blank.ignored_fields, given.ignored_fields) == (None, (), ("regimen",))


@pytest.mark.parametrize(
    ("name", "basis"),
    [
        ("routine", "cohorts that it never saw"),
        ("paper", "may not hold at other hospitals"),
        (FIXTURES / "table-models/recalibrated", "recalibrated on 120 local patients"),
    ],
)
def test_result_states_the_basis_of_its_model(name, basis):
    assert basis in predict_rows(load_model(name), {})[0].model_basis


@pytest.mark.parametrize("name", ["routine", "radiomics", "paper"])
def test_shipped_model_refers_advanced_clinical_stage(name):
    model = load_model(name)
    table = build_example_patients(model).with_fields(0, {"ct": 4, "cn": 3}).with_fields(1, {"ct": 2, "cn": 3})
    for epsilon in (0.1, 0.3, 0.5):
        assert {result.status for result in predict(table, model, epsilon=epsilon)} == {"referred"}


@pytest.mark.parametrize("name", ["logistic", "paper-recipe", "class-conditional", "two-class"])
def test_released_model_never_suggests_a_less_probable_outcome(name):
    model, suggestion_count = load_model(FIXTURES / "table-models" / name), 0
    features = dict(zip(model.feature_names, model.ranges.quartiles.mean(axis=0), strict=True))
    table = read_frame(build_synthetic_frame(300, feature_count=0).assign(**features))
    for result in predict(table, model, epsilon=0.3, tau=2):
        for stage, statement in ((result.stage1, result.referral), (result.stage2, result.conclusion)):
            assert not re.search("ruled out|confident|chance|fits best", str(statement))
            if re.search(r"suggests? |points? to ", str(statement)):
                suggestion_count += 1
                assert max(stage.probabilities, key=stage.probabilities.get) in stage.set
                assert sum(stage.probabilities[outcome] for outcome in stage.set) > 0.5
    assert suggestion_count


def test_results_table_reads_back_without_a_regimen_or_features(routine, tmp_path):
    frame = build_results_table(predict_rows(routine, HER2_POSITIVE, {"er": "positive"}), routine.classes)
    (tmp_path / "results.csv").write_text(write_csv(frame))
    table = read_patients(tmp_path / "results.csv")
    assert (table.fields["regimen"].count(), list(table.features)) == (0, [])


def test_column_writer_matches_the_frame_writer(routine):
    rows = {"patient_id": '=A, "B"', **HER2_POSITIVE}, {"patient_id": "007"}, {"cm": "M1"}
    results = predict_rows(routine, *rows)
    expected = write_csv(build_results_table(results, routine.classes))
    assert write_csv_columns(build_result_columns(results, routine.classes)) == expected
