"""The form that answers the reader's open question."""

import functools

import streamlit as st

from core.application.context import Context
from core.application.tables import AmbiguousInputError, parse_value_mapping
from dashboard.components.table_upload.state import UploadState
from dashboard.components.table_upload.submission import rerun_unless_rejected
from dashboard.text import escape_text


def render_question(context: Context, state: UploadState, question: AmbiguousInputError) -> None:
    key, label, choices = f"question-{state.revision}", escape_text(question.question), list(question.choices)
    with st.form(key):
        if question.option == "sheet":
            answers = st.multiselect(label, choices, placeholder="Choose one or more sheets", key=f"{key}-choice")
        else:
            choice = st.radio(
                label,
                choices,
                index=None,
                format_func=lambda choice: escape_text(question.choices[choice]),
                horizontal=question.option == "value",
                key=f"{key}-choice",
            )
            answers = [choice] if choice else []
        meaning = ""
        if question.option == "value":
            meaning = st.text_input(
                "Or type another meaning, which is used instead", key=f"{key}-meaning", width=420
            ).strip()
        if not st.form_submit_button("Continue", type="primary"):
            return
        if not (answers or meaning):
            st.error("Choose an answer.")
            return
        with rerun_unless_rejected():
            if meaning:
                header, raw, _ = parse_value_mapping(choices[0])
                state.apply_options(context, state.options.with_value(header, raw, meaning), reject_failure=True)
            else:
                state.apply_options(context, functools.reduce(question.apply_answer, answers, state.options))
