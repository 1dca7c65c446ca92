"""The form that starts a training job, and the progress of existing jobs."""

from collections import defaultdict
from pathlib import Path

import pandas as pd
import streamlit as st

from core.application.context import Context
from core.application.evaluations import Evaluation
from core.application.jobs import JobState
from core.application.training import (
    ColumnReview,
    PredictorSelection,
    build_cohort,
    find_outcome_warnings,
    list_group_columns,
    select_recipe,
)
from core.application.training_jobs import delete_training_job, list_training_jobs, start_training_job
from core.reports.document import Section
from core.reports.table_models.cohort_summary import (
    describe_outcome_counts,
    describe_radiomic_columns,
    describe_stage3_inputs,
)
from core.reports.table_models.evaluation_report import build_evaluation_sections
from core.system.errors import InputError
from dashboard.components.evaluation_cache import get_evaluation
from dashboard.components.job_progress import render_job_progress
from dashboard.components.sections import render_section_tabs
from dashboard.components.table_upload import Upload
from dashboard.text import escape_text
from dashboard.views.local_cohort.columns import get_column_review, render_column_select, render_on_treatment_columns


def render_training_jobs(context: Context) -> None:
    for model_name, job in list_training_jobs(context).items():
        with st.container(border=True):
            st.markdown(f"**Training of the model “{escape_text(model_name)}”**")
            state = render_job_progress(job.job_directory).state
            if state is JobState.DONE and job.model_directory.is_dir():
                st.write("Finished. Check the figures, then choose it wherever a model is offered.")
                label, key = "Figures from patients left out of training", f"cohort-figures-{model_name}"
                with (expander := st.expander(label, expanded=True, key=key, on_change="rerun")):
                    if expander.open:
                        _render_evaluation(model_name, job.model_directory)
            if state is not JobState.RUNNING:
                st.button(
                    "Dismiss" if state is JobState.DONE else "Discard",
                    key=f"delete-job-{model_name}",
                    type="tertiary",
                    on_click=delete_training_job,
                    args=(context, model_name),
                )


def render_training_form(context: Context, upload: Upload) -> None:
    review = get_column_review(upload)
    st.subheader("Which columns are known before the biopsy?")
    predictors = _render_predictor_inputs(review, upload.digest)
    if review.rejected:
        with st.expander(f"Never used at stages 1 and 2 · {len(review.rejected)}", expanded=len(review.rejected) < 4):
            st.dataframe(pd.DataFrame(review.rejected.items(), columns=["Column", "Because"]), hide_index=True)
    group_column = _render_group_select(upload)
    _render_cohort_summary(upload, review, predictors, group_column)

    is_confirmed = st.checkbox(
        "I confirm that everything chosen for stage 1 is known before the biopsy.",
        key=f"cohort-confirmed-{upload.digest}-{hash(predictors)}",
    )
    model_name = st.text_input("Name of the new model", "local", width=320).strip()
    if st.button("Train", type="primary", disabled=not is_confirmed):
        try:
            start_training_job(context, model_name, upload.table, predictors, group_column)
        except InputError as error:
            st.error(escape_text(error))
        else:
            st.rerun()
    elif model_name in list_training_jobs(context):
        st.info(f"The training of “{escape_text(model_name)}” is at the top of this page.")


def _render_evaluation(model_name: str, model_directory: Path) -> None:
    evaluation = get_evaluation(model_directory / "evaluation")
    sections = _build_cached_sections(evaluation, evaluation.get_variant().cache_key)
    render_section_tabs(sections, key=f"cohort-evaluation-{model_name}")


@st.cache_resource(max_entries=8, show_spinner="Computing the figures")
def _build_cached_sections(_evaluation: Evaluation, cache_key: str) -> list[Section]:
    """Streamlit does not hash `_evaluation`, so `cache_key` identifies it."""
    return build_evaluation_sections(_evaluation)


def _render_group_select(upload: Upload) -> str | None:
    if not (columns := list_group_columns(upload.table)):
        return None
    return st.selectbox(
        "Site column",
        columns,
        index=None,
        placeholder="None: test on random splits",
        help="Each site or cohort is left out in turn, which shows how the model does at a new one.",
        key=f"cohort-group-{upload.digest}",
        persist_state="session",
        width=320,
    )


def _render_predictor_inputs(review: ColumnReview, digest: str) -> PredictorSelection:
    fields = render_column_select("Clinical fields", f"cohort-fields-{digest}", review.fields, default=review.fields)
    features: list[str] = []
    if review.radiomic and st.checkbox(
        f"{len(review.radiomic):,} radiomic features",
        value=True,
        help=escape_text(describe_radiomic_columns(review)),
        key=f"cohort-radiomics-{digest}",
        persist_state="session",
    ):
        excluded = set(render_column_select("Except these features", f"cohort-excluded-{digest}", review.radiomic))
        features += [name for name in review.radiomic if name not in excluded]
    features += render_column_select("Other numeric columns", f"cohort-other-{digest}", review.unconfirmed)
    if review.ambiguous:
        features += _render_ambiguous_columns(review, digest)
    st.caption(
        "Stage 2 adds the regimen, and the biopsy's receptors, grade, histology, Ki-67 and sTILs, "
        "where most patients have them."
    )
    biopsy_columns = render_column_select(
        "Other biopsy results, for stage 2 only", f"cohort-biopsy-{digest}", (*review.biopsy, *review.unconfirmed)
    )
    visits = render_on_treatment_columns(review, digest)
    return PredictorSelection(
        tuple(name for name in features if name not in biopsy_columns and name not in visits),
        tuple(name for name in review.fields if name not in fields),
        tuple(name for name in biopsy_columns if name not in visits),
        tuple(visits.items()),
    )


def _render_ambiguous_columns(review: ColumnReview, digest: str) -> list[str]:
    """Ask once for each marker, since one prefix can cover hundreds of features."""
    st.caption(
        "These names may mean a scan during treatment, or an MRI sequence or phase. Tick only the baseline scan."
    )
    columns_by_marker = defaultdict(list)
    for name, marker in review.ambiguous.items():
        columns_by_marker[marker].append(name)
    confirmed = []
    for marker, names in columns_by_marker.items():
        label = f'"{marker.upper()}" is from before treatment: {names[0]}'
        if len(names) > 1:
            label += f" and {len(names) - 1:,} more"
        if st.checkbox(escape_text(label), key=f"cohort-marker-{digest}-{marker}", persist_state="session"):
            confirmed += names
    return confirmed


def _render_cohort_summary(
    upload: Upload, review: ColumnReview, predictors: PredictorSelection, group_column: str | None
) -> None:
    cohort = build_cohort(upload.table, predictors, group_column=group_column)
    st.write(escape_text(describe_outcome_counts(cohort)))
    if stage3_text := describe_stage3_inputs(cohort, select_recipe(predictors)):
        st.write(stage3_text)
    warnings = find_outcome_warnings(upload.table)
    for warning in warnings:
        st.warning(escape_text(warning))
    displayed_notes = {
        *warnings,
        *review.describe_exclusions(
            [*predictors.features, *predictors.biopsy_columns, *dict(predictors.on_treatment_columns)]
        ),
    }
    if notes := [note for note in cohort.exclusion_notes if note not in displayed_notes]:
        with st.expander(f"Left out · {len(notes)}", expanded=len(notes) < 4):
            st.dataframe(pd.DataFrame({"Reason": notes}), hide_index=True)
