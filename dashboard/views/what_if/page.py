"""Replays stored out-of-sample results under another ε, τ or retention rule."""

from functools import partial

import streamlit as st

from core.application.evaluations import export_variant
from core.application.prediction import load_table_model
from core.reports.table_models.evaluation_report import describe_coverage_guarantee
from core.reports.table_models.evaluation_tables import build_retention_table
from core.reports.table_models.on_treatment import SECTION_TITLE, build_scan_coverage_table, list_cross_validations
from core.reports.table_models.overview import describe_test_patients
from dashboard.components import rule_panel
from dashboard.components.downloads import render_download_button
from dashboard.components.sections import render_table
from dashboard.server.settings import get_context
from dashboard.views.what_if.evaluation_picker import render_variant_picker
from dashboard.views.what_if.open_patient import render_open_patient
from dashboard.views.what_if.rule_controls import render_rule_controls

context = get_context()
st.title("What if", anchor=False)
st.caption("Replays results from patients that each model had not seen. Nothing here alters a clinical result.")
selection = render_variant_picker(context)
if selection is None:
    st.stop()
variant, calibration, model_name = selection

st.markdown(f"Tested on **{describe_test_patients(variant)}**.")
rule = render_rule_controls(variant)
if rule is None:
    st.stop()
rule_panel.render_metrics(variant, rule)

stage3 = load_table_model(context, model_name).stage3 if model_name else None
# Only the open tab is built, so a slider move redraws only the charts on screen.
epsilon_tab, group_tab, referral_tab, *scan_tabs = st.tabs(
    ["What ε does", "By group", "Referral", *(["Stage 3"] if stage3 else [])],
    key="what-if-tab",
    on_change="rerun",
    bind="query-params",
)
if epsilon_tab.open:
    with epsilon_tab:
        rule_panel.render_epsilon_charts("what-if", variant, rule)
        st.caption(describe_coverage_guarantee(variant, calibration))
elif group_tab.open:
    with group_tab:
        stage = st.segmented_control(
            "Sets of",
            [1, 2],
            default=2,
            format_func="Stage {}".format,
            required=True,
            key="what-if-stage",
            bind="query-params",
            persist_state="session",
        )
        rule_panel.render_group_charts("what-if", variant, rule, stage)
elif referral_tab.open:
    with referral_tab:
        rule_panel.render_flow_charts("what-if", variant, rule)
        if variant.get_retained_mask(rule).any():
            st.subheader("Kept answers", anchor=False)
            render_table(build_retention_table(variant, rule))
elif stage3:
    with scan_tabs[0]:
        st.subheader(SECTION_TITLE, anchor=False)
        render_table(build_scan_coverage_table(list_cross_validations(stage3), rule.epsilon))
        st.caption("Cross-validated on the patients who had each scan. The model card has the AUCs and any other test.")

render_open_patient(context, st.session_state.get("open-result"), rule, len(variant.classes))
render_download_button("Results as CSV", partial(export_variant, variant, rule), "what-if.csv")
