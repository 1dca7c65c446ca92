import json
from dataclasses import replace

import pytest
from fhirclient.models.bundle import Bundle
from fhirclient.models.fhirabstractbase import FHIRValidationError
from fhirclient.models.riskassessment import RiskAssessment

from core.application.cases import edit_case, get_case, get_report_cases
from core.reports.patient.fhir import build_fhir_json, build_risk_assessment
from core.sequential.inference.summary import format_interval


def test_bundle_validates_and_status_follows_case_state(context, cases):
    edit_case(context, cases["007"].latest_version, {"age": 53}, reason="typo")
    entries = Bundle(json.loads(build_fhir_json(get_report_cases(context)))).entry
    assert len({entry.fullUrl for entry in entries if entry.fullUrl.startswith("urn:uuid:")}) == 4
    statuses = {entry.resource.subject.identifier.value: entry.resource.status for entry in entries}
    assert statuses == {"007": "amended", "7": "preliminary", "Zoë-Ω-Ж": "final", "=1+1": "registered"}


def test_predictions_are_probabilities_and_rationale_has_p_values(cases):
    case = cases["Zoë-Ω-Ж"]
    resource, stage = json.loads(build_fhir_json([case])), case.latest_version.result.stage2
    for prediction, outcome in zip(RiskAssessment(resource).prediction, stage.p_values, strict=True):
        assert prediction.probabilityDecimal == pytest.approx(100 * stage.probabilities[outcome], abs=0.05)
        assert f"Stage 2 conformal p-value {stage.p_values[outcome]:.4f}" in prediction.rationale
    assert format_interval(*stage.probability_interval) in resource["prediction"][0]["rationale"]
    assert resource["note"][0]["text"].startswith("Probability of pCR")
    # Confirms that the constructor validates.
    with pytest.raises(FHIRValidationError):
        RiskAssessment({key: value for key, value in resource.items() if key != "subject"})


def test_user_text_in_notes_is_escaped(context, cases):
    edit_case(context, cases["007"].latest_version, {"age": 53}, reason="<b>_typo_</b>")
    notes = " ".join(note["text"] for note in build_risk_assessment(get_case(context, "007"))["note"])
    assert r"\<b\>\_typo\_\</b\>" in notes


def test_example_is_labelled_test_data(cases):
    resource = build_risk_assessment(replace(cases["7"], is_synthetic=True))
    assert RiskAssessment(resource).meta.security[0].code == "HTEST"
