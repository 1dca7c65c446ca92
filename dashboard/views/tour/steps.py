"""The steps of the guided tour. The patients are synthetic; every result comes from the shipped models.

Each step imports its own components, so that the first step does not wait for the libraries of later ones.
"""

from collections.abc import Callable
from typing import NamedTuple

import streamlit as st

from core.application.prediction import (
    EXAMPLES,
    PatientResult,
    TwoStageModel,
    build_example_patients,
    compare_regimens,
    explain,
    load_table_model,
    predict_table,
)
from core.clinical import FIELD_LABELS, format_value
from core.clinical.patient_table import PatientTable
from dashboard.components.patient_result.panel import (
    render_answer,
    render_course,
    render_probabilities,
    render_regimens,
    render_stages,
)
from dashboard.server.settings import get_context

_MODEL_NAME = "routine"
_PATHOLOGY_FIELDS = ("er", "pr", "her2", "subtype", "grade", "histology")
_LUMINAL_INDEX, _HER2_POSITIVE_INDEX, _TRIPLE_NEGATIVE_INDEX = range(len(EXAMPLES))


class Step(NamedTuple):
    title: str
    render: Callable[[], None]


class _Prediction(NamedTuple):
    patient: PatientTable
    model: TwoStageModel
    result: PatientResult


def _predict_example(
    index: int, *, has_biopsy: bool, regimen: str | None = None, has_scan: bool = False
) -> _Prediction:
    context = get_context()
    model = load_table_model(context, _MODEL_NAME)
    # The tour does not show menopause, so its results should not remark that the model ignores it.
    patient = build_example_patients(model).take([index]).with_fields(0, {"menopause": None})
    if has_biopsy:
        patient = patient.with_fields(0, EXAMPLES[index].biopsy)
    if has_scan:
        patient = patient.with_fields(0, EXAMPLES[index].scan)
    if regimen:
        patient = patient.with_fields(0, {"regimen": regimen})
    [result] = predict_table(context, patient, model).results
    return _Prediction(patient, model, result)


def _render_example(prediction: _Prediction) -> None:
    fields, result = prediction.patient.fields.iloc[0], prediction.result
    values = [format_value(name, fields[name]) for name in ("age", "ct", "cn")]
    size = f"{FIELD_LABELS['tumour_size_mm'].lower()} {format_value('tumour_size_mm', fields['tumour_size_mm'])}"
    pathology = " · ".join(f"{FIELD_LABELS[name]} {format_value(name, fields[name])}" for name in _PATHOLOGY_FIELDS)
    biopsy = f" Biopsy: {pathology}." if result.stage2 else ""
    st.markdown(f"**{result.patient_id}**, not a real patient: {', '.join([*values, size])}.{biopsy}")
    render_answer(result)


def _render_probability_step() -> None:
    st.markdown(
        "After drug treatment, surgery finds either no invasive cancer (a pathological complete response, **pCR**) or "
        "residual disease. Every result starts with the probability of pCR and its interval. Before the biopsy it is "
        "rough, and the page shows how far the receptors could move it."
    )
    prediction = _predict_example(_HER2_POSITIVE_INDEX, has_biopsy=False)
    _render_example(prediction)
    render_probabilities(prediction.result)


def _render_referral_step() -> None:
    st.markdown(
        "Under the probability comes the **prediction set**: the outcomes that stay open. It may miss the true outcome "
        "in a share **ε** (epsilon) of patients, and holds each outcome whose bar passes the ε line. Here is another "
        "patient. Even for this large tumour with involved nodes, the set holds every outcome, so the model refers."
    )
    prediction = _predict_example(_LUMINAL_INDEX, has_biopsy=False)
    _render_example(prediction)
    render_stages(prediction.result)


def _render_biopsy_step() -> None:
    st.markdown(
        "The same patient, days later. Receptors and grade say far more about response than size and stage do. "
        "pCR is now not in the set, though it keeps a small probability."
    )
    prediction = _predict_example(_LUMINAL_INDEX, has_biopsy=True)
    _render_example(prediction)
    render_stages(prediction.result)


def _render_regimen_step() -> None:
    regimen = "AC-T"
    st.markdown(
        f"A third patient. Write the planned regimen as you would in the notes, here **{regimen}**. Left blank, "
        "standard treatment is assumed, and the result says so. As for many patients, the biopsy leaves both pCR and "
        "residual disease open."
    )
    prediction = _predict_example(_TRIPLE_NEGATIVE_INDEX, has_biopsy=True, regimen=regimen)
    _render_example(prediction)
    render_regimens(compare_regimens(*prediction))


def _render_mri_step() -> None:
    from core.application.mri.review import measure_example
    from dashboard.components.mri_overlay import build_overlay_html, render_measurement

    st.markdown(
        "Type the sizes, or measure them from the images. In the MRI view you draw a box around the tumour, and "
        "what enhances inside it is outlined in three planes. The values enter a result only after you confirm them."
    )
    st.badge("Synthetic scan: not a real patient", color="gray")
    measurement = measure_example()
    render_measurement(measurement, build_overlay_html(measurement))


def _render_scan_step() -> None:
    st.markdown(
        "The same patient, halfway through treatment, with synthetic MRI measurements. How far the tumour has shrunk "
        "updates the probability, with no further biopsy. It is no basis for stopping treatment or omitting surgery."
    )
    prediction = _predict_example(_TRIPLE_NEGATIVE_INDEX, has_biopsy=True, regimen="AC-T", has_scan=True)
    _render_example(prediction)
    render_course(prediction.result)


def _render_slider_step() -> None:
    from core.application.evaluations import RetentionRule
    from dashboard.components import rule_panel
    from dashboard.components.evaluation_cache import get_shipped_evaluation

    st.markdown(
        "Caution has a price. Move **ε** to the right: more sets are **settled**, holding pCR or residual disease but "
        "not both. But **coverage** falls, which is the share of sets that hold the true outcome. Stage 1 is before "
        "the biopsy, and stage 2 with it. These are real patients, each tested by a model fitted without their cohort."
    )
    variant = get_shipped_evaluation(_MODEL_NAME).get_variant()
    rule = RetentionRule(rule_panel.render_epsilon_slider("tour"), gate=True)
    rule_panel.render_stage2_metrics(variant, rule.epsilon)
    rule_panel.render_epsilon_charts("tour", variant, rule)


def _render_slide_step() -> None:
    from dashboard.components.slide_viewer.panel import render_example_slide

    st.markdown(
        "The Slide view maps tumour-like or lymphocyte-rich tissue on a biopsy slide. Neither map plays a part in the "
        "prediction. A hospital can train a model of response on its own slides, whose result is shown apart."
    )
    render_example_slide()


def _render_report_step() -> None:
    from dashboard.components.cases.actions import render_case_actions

    patient, model, result = _predict_example(_HER2_POSITIVE_INDEX, has_biopsy=True, regimen="TCHP")
    st.markdown(
        f"Each result prints on one page for the tumour board, and exports as FHIR. Here is {result.patient_id}'s. "
        "Real patients, never examples, can be kept on the **Worklist** from referral to surgery. **Monitoring** then "
        "compares their saved predictions with their outcomes, and warns of drift."
    )
    render_answer(result)
    render_case_actions(patient, result, explain(patient, model, result), is_example=True)
    st.page_link("views/patient/page.py", label="Try a patient of your own", icon=":material/person:")
    st.page_link("views/models/page.py", label="Read the model's limits", icon=":material/description:")


STEPS = (
    Step("The probability first", _render_probability_step),
    Step("Referral", _render_referral_step),
    Step("The biopsy", _render_biopsy_step),
    Step("The regimen", _render_regimen_step),
    Step("The later scan", _render_scan_step),
    Step("Measuring the MRI", _render_mri_step),
    Step("How cautious to be", _render_slider_step),
    Step("The slide", _render_slide_step),
    Step("The report", _render_report_step),
)
