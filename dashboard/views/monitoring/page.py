"""The page script: saved predictions against outcomes, drift alerts and recalibration."""

from datetime import date

import streamlit as st

from core.application.access import Permission, describe_missing_permission, has_permission
from core.application.cases import get_site_settings, set_site_model
from core.application.context import Context
from core.application.monitoring import (
    Observations,
    export_monitoring_report,
    get_observations_revision,
    load_observations,
    recalibrate_on_cases,
)
from core.application.prediction import list_table_models
from core.reports.monitoring.report import build_monitoring_sections, describe_observations, list_drift_alerts
from core.reports.table_models.validation_report import build_validation_sections
from core.system.errors import InputError
from dashboard.components.downloads import render_download_button
from dashboard.components.sections import render_section_tabs
from dashboard.server.settings import get_context
from dashboard.text import escape_text

_OBSERVATIONS_KEY, _RECALIBRATION_KEY = "monitoring-observations", "monitoring-recalibration"


def get_observations(context: Context) -> Observations:
    revision = get_observations_revision(context)
    if st.session_state.get(_OBSERVATIONS_KEY, (None,))[0] != revision:
        with st.spinner("Reading the cases"):
            st.session_state[_OBSERVATIONS_KEY] = revision, load_observations(context)
    return st.session_state[_OBSERVATIONS_KEY][1]


def render_report(context: Context, observations: Observations) -> None:
    alerts = list_drift_alerts(observations)
    for alert in alerts:
        st.warning(f"**Drift alert.** {escape_text(alert)}", icon=":material/warning:")
    if not alerts:
        st.info("No drift alert.")
    render_section_tabs(build_monitoring_sections(observations), key="monitoring")
    render_download_button("Report", lambda: export_monitoring_report(context, observations), "monitoring.html")


def render_adoption(context: Context, model_name: str) -> None:
    name = escape_text(model_name)
    if get_site_settings(context).model_name == model_name:
        st.info(f"New patients and imports now use **{name}**. Saved cases keep their own model.")
    elif has_permission(context, Permission.EDIT_SITE_SETTINGS):
        st.info(f"Saved as **{name}**. It is not in use yet: check its figures below.")
        st.button("Use it for new patients and imports", on_click=set_site_model, args=(context, model_name))
    else:
        st.info(f"Saved as **{name}**. An administrator can make it the default for new patients in Site settings.")


@st.fragment
def render_recalibration(context: Context) -> None:
    st.header("Recalibrate", anchor=False)
    if not has_permission(context, Permission.RECALIBRATE_MODELS):
        st.caption(describe_missing_permission(context, Permission.RECALIBRATE_MODELS))
        return
    st.write("Make a local model whose probabilities and sets fit the cases with an outcome. No saved result changes.")
    with st.form("monitoring-form", border=False), st.container(horizontal=True, vertical_alignment="bottom"):
        base_model_name = st.selectbox(
            "Start from", list_table_models(context), index=None, placeholder="The shipped model", width=240
        )
        model_name = st.text_input("Name of the local model", f"site-{date.today()}", width=240)
        is_submitted = st.form_submit_button("Recalibrate and save", type="primary")
    if is_submitted:
        try:
            with st.spinner("Recalibrating"):
                st.session_state[_RECALIBRATION_KEY] = recalibrate_on_cases(
                    context, model_name.strip(), base_model_name
                )
        except InputError as error:
            st.error(escape_text(error))
            return
    if recalibration := st.session_state.get(_RECALIBRATION_KEY):
        render_adoption(context, recalibration.model_name)
        render_section_tabs(build_validation_sections(recalibration.validation), key="monitoring-recalibrated")


context = get_context()
st.title("Monitoring", anchor=False)
observations = get_observations(context)
st.write(escape_text(describe_observations(observations)))
if not observations.frame.empty:
    render_report(context, observations)
elif has_permission(context, Permission.VIEW_CASES):
    st.page_link("views/worklist/page.py", label="Open the worklist", icon=":material/checklist:")
if not observations.frame.empty or observations.exclusion_counts:
    render_recalibration(context)
