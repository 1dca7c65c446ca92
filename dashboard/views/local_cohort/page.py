"""Validation, recalibration and training on a site's own patients."""

import streamlit as st

from dashboard.components.table_upload import render_table_uploader
from dashboard.server.settings import get_context
from dashboard.views.local_cohort.training import render_training_form, render_training_jobs
from dashboard.views.local_cohort.validation import render_validation

TASK_LABELS = {"validate": "Check a model", "train": "Train a model"}

context = get_context()
st.title("Local cohort", anchor=False)
st.caption(
    "Check a model on your own treated patients, recalibrate it, or train a new one. The table needs each patient's "
    "outcome: pCR yes or no, ypT and ypN, or pcr, early or advanced. "
    "Several files, such as radiomics and a clinical list, are joined by identifier."
)
render_training_jobs(context)
if upload := render_table_uploader("cohort", "Cohort tables", needs_outcome=True):
    task = st.radio(
        "Task",
        list(TASK_LABELS),
        format_func=TASK_LABELS.__getitem__,
        horizontal=True,
        key="cohort-task",
        persist_state="session",
        label_visibility="collapsed",
    )
    if task == "validate":
        render_validation(context, upload)
    else:
        render_training_form(context, upload)
