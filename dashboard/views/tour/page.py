"""Shows one step of the guided tour, with its navigation."""

import streamlit as st

from core.clinical import RESEARCH_USE
from dashboard.views.tour.steps import STEPS

STEP_KEY = "tour-step"


def go_to_step(index: int) -> None:
    st.session_state[STEP_KEY] = index


step_index = st.session_state.setdefault(STEP_KEY, 0)
step = STEPS[step_index]
with st.container(horizontal=True, vertical_alignment="center"):
    st.title(step.title, anchor=False, width="content")
    st.space("stretch")
    st.markdown(f"Step {step_index + 1} of {len(STEPS)}", width="content")
    st.button("Back", on_click=go_to_step, args=(step_index - 1,), disabled=step is STEPS[0])
    st.button("Next", on_click=go_to_step, args=(step_index + 1,), disabled=step is STEPS[-1], type="primary")
with st.container(key=f"{STEP_KEY}-{step_index}"):
    step.render()
st.caption(RESEARCH_USE)
