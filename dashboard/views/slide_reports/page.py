"""Reports of slide models, comparisons and simulations."""

import streamlit as st

from core.application.slides.models import list_slide_reports, read_summary
from core.reports.slides.run_report import build_slide_report_sections, get_slide_report_title
from dashboard.components.sections import render_section_tabs
from dashboard.server.settings import get_context

st.title("Slide models", anchor=False)
st.caption("How each slide model was tested, and what it may be used for.")
directories = list_slide_reports(get_context())
name = st.selectbox("Report", list(directories), key="slide_reports_name", persist_state="session", width=420)
if name:
    summary = read_summary(directories[name])
    st.caption(get_slide_report_title(summary))
    render_section_tabs(build_slide_report_sections(summary), "slide_reports")

# `st.code` loads a 1.5 MB syntax highlighter, so it is sent only when the expander is open.
instructions = st.expander("Train a response model on your own slides", on_change="rerun")
if instructions.open:
    instructions.write(
        "No weights for response are included: the terms of the Chicago features allow only the reports above. "
        "With `--install`, your model's report appears here and the model itself in the Slide view. If `labels.csv` "
        "has clinical columns and the slide is shown to add to them, cases also get a result with the slide."
    )
    instructions.code(
        "neoresponse slide encode slides/*.svs --out features\n"
        "neoresponse slide train labels.csv --features features --out response --install",
        language="bash",
    )
