"""Renders one slide with one model: the encoding job, the assessment and the viewer."""

from pathlib import Path

import streamlit as st

from core.application.access import Permission, describe_missing_permission
from core.application.jobs import JobState
from core.application.slides.encoding import FeatureState, request_example_features, request_features
from core.application.slides.files import Slide, is_example, open_example_slide
from core.application.slides.heatmaps import PreviewBuilder, ScoredSlide, score_slide
from core.application.slides.models import DEMO_MODEL_NAME, Assessment, SlideModel, load_slide_model
from core.reports.slides.assessment import format_cautions, format_statement
from core.reports.slides.heatmap import (
    EXAMPLE_NOTE,
    LEGACY_DEMO_NOTICE,
    explain_scores,
    format_limits,
    format_score_summary,
)
from core.system.errors import NeoResponseError
from core.system.percentages import format_percentage
from dashboard.components.job_progress import render_job_progress
from dashboard.components.slide_viewer.viewer import render_viewer
from dashboard.server.error_display import render_error
from dashboard.server.settings import get_context
from dashboard.text import escape_text


def render_example_slide() -> None:
    render_slide(open_example_slide(), load_slide_model(get_context(), DEMO_MODEL_NAME))


def render_slide(slide: Slide, model: SlideModel) -> ScoredSlide | None:
    """Render the viewer at once. The heatmap fills in during encoding, after which the result is returned."""
    result = preview_builder = None
    with st.container():  # A fixed position in the element tree keeps the viewer mounted, and so keeps its zoom.
        if is_example(slide):
            st.caption(EXAMPLE_NOTE)
        try:
            if model.is_demo:
                _render_demo_notice(model)
            features_path, is_ready = _render_encoding(slide, model)
            if not is_ready:
                preview_builder = _get_preview_builder(slide, model, features_path)
            else:
                result = _score_slide_cached(slide, model, features_path, (slide.path, model.digest))
                if not model.is_demo:
                    _render_assessment(result.assessment)
        except NeoResponseError as error:
            render_error(error)
    render_viewer(slide, result.heatmap if result else None, preview_builder)
    if result:
        st.write(escape_text(format_score_summary(result.heatmap)))
        st.caption(explain_scores(result.heatmap))
    return result


def _render_encoding(slide: Slide, model: SlideModel) -> tuple[Path, bool]:
    """Return the feature file and whether it is ready. If it is not, render the job that writes it."""
    context = get_context()
    with st.spinner("Fetching the encoder's weights (first use only)"):
        request = (
            request_example_features(context, model) if is_example(slide) else request_features(context, slide, model)
        )
    if request.state is FeatureState.NOT_PERMITTED:
        st.info(f"This slide has no map yet. {describe_missing_permission(context, Permission.PROCESS_IMAGES)}")
        return request.features_path, False
    if request.state is FeatureState.JOB_LIMIT_REACHED:
        st.info("Other slides are being encoded. Another will slow them all.")
        if not st.button("Encode this slide too"):
            return request.features_path, False
        request = request_features(context, slide, model, ignore_job_limit=True)
    is_ready = request.state is FeatureState.READY or render_job_progress(request.job_directory).state is JobState.DONE
    return request.features_path, is_ready


def _get_preview_builder(slide: Slide, model: SlideModel, features_path: Path) -> PreviewBuilder:
    """The session keeps one builder, so that a rerun neither scores the finished tiles again nor clears the map."""
    key = features_path, model.digest
    if st.session_state.get("slide_preview", (None,))[0] != key:
        st.session_state["slide_preview"] = key, PreviewBuilder(slide, model, features_path)
    return st.session_state["slide_preview"][1]


@st.cache_resource(max_entries=8, show_spinner="Scoring tiles")
def _score_slide_cached(
    _slide: Slide, _model: SlideModel, features_path: Path, cache_key: tuple[Path, str]
) -> ScoredSlide:
    """Keyed by digests, since Streamlit only samples large arrays. The file name digests the slide and settings."""
    return score_slide(_slide, _model, features_path)


def _render_demo_notice(model: SlideModel) -> None:
    subject = escape_text(model.target_class)
    st.info(f"This model is a demonstration. It maps {subject} tissue and gives no verdict on a slide or patient.")
    st.caption(escape_text(format_limits(model.left_out_aucs) if model.left_out_aucs else LEGACY_DEMO_NOTICE))


def _render_assessment(assessment: Assessment) -> None:
    statement = escape_text(format_statement(assessment))
    if assessment.probability is None:
        st.warning(statement)
        return
    st.subheader(statement, anchor=False)
    with st.container(horizontal=True, gap="large"):
        st.metric(
            f"Chance of {escape_text(assessment.target_class)}",
            format_percentage(assessment.probability),
            width="content",
        )
        st.metric("Prediction set", escape_text(", ".join(assessment.prediction_set) or "empty"), width="content")
        help_text = f"Not a chance. The outcome stays in the set when this is above {assessment.epsilon:g}."
        for class_name, p_value in assessment.p_values.items():
            st.metric(f"p-value, {escape_text(class_name)}", f"{p_value:.3f}", help=help_text, width="content")
    for caution in format_cautions(assessment):
        st.warning(escape_text(caution))
