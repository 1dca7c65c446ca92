"""The patient who is open in the patient view, under the what-if rule."""

import streamlit as st

from core.application.context import Context
from core.application.evaluations import ReferralReason, RetentionRule, replay_result
from core.application.prediction import PatientResult, to_sentence_case
from core.reports.document import build_table
from dashboard.components.sections import render_table
from dashboard.text import escape_text

_DECISION_LABELS = {
    ReferralReason.RETAINED: "No referral",
    ReferralReason.GATE: "Referred by the gate",
    ReferralReason.WIDE_SET: "Referred: the set is too wide",
    ReferralReason.EMPTY_SET: "Referred: the set is empty",
}


def render_open_patient(context: Context, result: PatientResult | None, rule: RetentionRule, class_count: int) -> None:
    """`class_count` is that of the evaluation on screen."""
    if result is None or result.stage1 is None:
        st.caption("Open a patient in the patient view to see here how ε and τ would change their set and referral.")
        return
    st.subheader("The open patient", anchor=False)
    st.markdown(f"**{escape_text(result.patient_id)}**, with model {escape_text(result.model)}.")
    rows = [_build_row(context, "Clinical", result, RetentionRule(result.epsilon, result.tau, gate=True))]
    if rule.error_target is None:
        rows.append(_build_row(context, "What if", result, rule))
    else:
        st.caption("Learn-then-Test applies to the test patients above, not to a new patient.")
    render_table(build_table(rows))
    if (model_class_count := len(result.stage1.p_values)) != class_count:
        st.caption(f"Here τ counts this model's {model_class_count} outcomes; the results above have {class_count}.")


def _build_row(context: Context, label: str, result: PatientResult, rule: RetentionRule) -> dict[str, str]:
    replayed = replay_result(context, result, rule)
    return {
        "Setting": f"{label}: ε = {rule.epsilon:g}, τ = {rule.tau}, {'with' if rule.gate else 'without'} the gate",
        "Stage 1 set": to_sentence_case(replayed.stage1.set_label),
        "Decision": _DECISION_LABELS[replayed.referral_reason],
        "Stage 2 set": to_sentence_case(replayed.stage2.set_label) if replayed.stage2 else "No biopsy yet",
        **({"Stage 3 set": to_sentence_case(replayed.stage3.set_label)} if replayed.stage3 else {}),
    }
