"""The card of a table model."""

import streamlit as st

from core.application.evaluations import POOLED_MODEL_NAME
from core.application.prediction import TwoStageModel, list_table_models, load_table_model
from core.reports.document import Section
from core.reports.table_models.card import build_card_sections
from dashboard.components.sections import render_section
from dashboard.server.settings import get_context
from dashboard.text import escape_text
from dashboard.views.models import COMPARISON_PATH


@st.cache_resource(max_entries=8, show_spinner="Computing the card from the model's record")
def get_card_sections(_model: TwoStageModel, name: str, digest: str) -> list[Section]:
    """`name` and `digest` are the cache key; Streamlit does not hash `_model`."""
    return build_card_sections(_model)


context = get_context()
st.title("Model card", anchor=False)
st.header("Which model?", anchor=False)
st.html(COMPARISON_PATH)
st.caption(
    "Intervals are 95%. A figure from one cohort is not comparable with one from cohorts left out. Unless you choose a "
    "model, a table is scored by radiomics if it has those features, and otherwise by routine."
)
model_names = list_table_models(context)
model_name = st.selectbox(
    "Model", model_names, model_names.index(POOLED_MODEL_NAME), key="card-model", persist_state="session", width=320
)
model = load_table_model(context, model_name)
sections_by_anchor = {
    f"part-{number}": section for number, section in enumerate(get_card_sections(model, model.name, model.digest), 1)
}
st.markdown(" · ".join(f"[{escape_text(section.title)}](#{anchor})" for anchor, section in sections_by_anchor.items()))
for anchor, section in sections_by_anchor.items():
    st.header(escape_text(section.title), anchor=anchor)
    render_section(section, anchor)
