from dataclasses import replace

import numpy as np
import pytest

from core.clinical import OUTCOMES
from core.sequential import ReferralReason, StageResult
from core.sequential.inference.referral import ReferralPolicy
from core.sequential.inference.wording import describe_conclusion, describe_referral, describe_stage_change
from core.sequential.model.masks import MaskFamily
from core.sequential.model.out_of_sample import OutOfSamplePredictions


def build_policy(model, *groups_by_mask):
    """Give `model` out-of-sample rows with one-class sets, first with all fields known and then with cT unknown.

    A group is (prediction, label, distinct patient count, repeat count).
    """
    rows = [
        (mask_index, 1000 * group_index + patient, label, prediction)
        for mask_index, groups in enumerate(groups_by_mask)
        for group_index, (prediction, label, patient_count, repeat_count) in enumerate(groups)
        for patient in list(range(patient_count)) * repeat_count
    ]
    mask_indices, patients, labels, predictions = np.array(rows).T
    out_of_sample = OutOfSamplePredictions(
        MaskFamily.from_all_subsets(("ct",)),
        mask_indices,
        np.unique(patients, return_inverse=True)[1],
        labels,
        np.where(np.eye(3)[predictions], 0.8, 0.02),
        predictions,
    )
    return ReferralPolicy(replace(model, stage1_out_of_sample=out_of_sample), 0.1, 1)


def build_stage_result(name, unknown=()):
    return replace(build_stage([0.8 if item == name else 0.1 for item in OUTCOMES], name), unknown=unknown)


def build_stage(probabilities, *classes):
    """The best fit is the first of `classes`, whatever its probability, as in a model of format 1."""
    return StageResult({}, classes, dict(zip(OUTCOMES, probabilities, strict=True)), classes[0], 0.9, 0.5, ())


def get_statement(policy, stage):
    return describe_referral(policy.decide_referral(stage), stage, policy.model)


def test_gate_is_decided_per_class_on_distinct_patients(model):
    policy = build_policy(model, [(2, 2, 80, 1), (2, 1, 10, 1), (0, 0, 20, 1), (0, 1, 25, 1), (1, 1, 9, 5)])
    pcr, early, advanced = (policy.decide_referral(build_stage_result(name)) for name in model.classes)
    assert (pcr.reason, early.reason) == (ReferralReason.GATE, ReferralReason.GATE)
    assert advanced.reason is ReferralReason.RETAINED
    assert (
        "89% of its advanced residual disease answers" in get_statement(policy, build_stage_result("advanced")).evidence
    )
    assert "too few patients (9)" in get_statement(policy, build_stage_result("early")).evidence


def test_gate_with_an_unknown_field_must_also_pass_with_all_fields_known(model):
    policy = build_policy(model, [(2, 2, 80, 1), (0, 0, 20, 1), (0, 1, 25, 1)], [(2, 2, 50, 1), (0, 0, 50, 1)])
    advanced, pcr = (policy.decide_referral(build_stage_result(name, ("ct",))) for name in ("advanced", "pcr"))
    assert advanced.reason is ReferralReason.RETAINED
    assert (pcr.reason, pcr.fails_with_all_fields) == (ReferralReason.GATE, True)
    assert "this may be luck" in get_statement(policy, build_stage_result("pcr", ("ct",))).evidence


def test_retained_answer_gives_the_probability_outside_the_set_and_labels_its_accuracy(model):
    policy = build_policy(model, [(2, 2, 80, 1), (2, 1, 10, 1), (0, 0, 50, 1)])
    statement = get_statement(policy, build_stage([0.25, 0.17, 0.58], "advanced"))
    assert statement.headline.endswith("suggest advanced residual disease; no referral from this model.")
    assert statement.detail.endswith("are not in the set; their combined probability is 42%.")
    assert statement.evidence.endswith("not this patient's probability.")

    less_probable = get_statement(policy, build_stage([0.25, 0.4, 0.35], "advanced"))
    assert less_probable.headline == "No referral from this model, but the result is uncertain."


def test_retained_set_of_two_outcomes_is_not_worded_as_one_answer(model):
    policy = replace(build_policy(model, [(0, 0, 80, 1), (1, 1, 60, 1)]), tau=2)
    headline = get_statement(policy, build_stage([0.6, 0.3, 0.1], "pcr", "early")).headline
    assert headline.endswith(
        "cannot separate pCR and early-stage residual disease; no referral from this model at τ = 2."
    )


@pytest.mark.parametrize(
    ("probabilities", "classes", "finding"),
    [
        ([0.58, 0.3, 0.12], ["pcr"], "the model suggests pCR"),
        ([0.1, 0.5, 0.4], ["early", "advanced"], "the model suggests residual disease"),
        ([0.3, 0.5, 0.2], ["pcr"], "the result is uncertain"),
        ([0.4, 0.3, 0.3], ["pcr"], "the result is uncertain"),
        ([0.4, 0.3, 0.3], ["early", "advanced"], "the result is uncertain"),
        ([0.3, 0.5, 0.2], ["pcr", "early"], "the model cannot separate pCR and early-stage residual disease"),
        ([0.4, 0.3, 0.3], OUTCOMES, "the model cannot separate pCR and residual disease"),
    ],
)
def test_conclusion_suggests_only_a_settled_set_that_is_more_probable_than_not(model, probabilities, classes, finding):
    stage = build_stage(probabilities, *classes)
    conclusion = ReferralPolicy(model, 0.1, 1).decide_conclusion(stage)
    assert describe_conclusion(conclusion, stage, is_provisional=False).headline == f"With the biopsy, {finding}."


@pytest.mark.parametrize(
    ("probabilities", "classes", "ending"),
    [
        ([0.27, 0.13, 0.6], ["advanced"], None),
        ([0.1, 0.1, 0.8], ["advanced"], "the probability of pCR falls from 25% to 10%."),
        ([0.25, 0.35, 0.4], ["advanced"], "has changed: without the biopsy, it is advanced residual disease."),
        ([0.61, 0.2, 0.19], ["pcr"], "to 61%. The answer has changed: without the biopsy, the set does not hold pCR."),
    ],
)
def test_change_between_stages_is_remarked_on(probabilities, classes, ending):
    stage1, stage2 = build_stage([0.25, 0.15, 0.6], "advanced"), build_stage(probabilities, *classes)
    remark = describe_stage_change(stage1, stage2, uses_regimen=False)
    assert remark.endswith(ending) if ending else remark == ""
