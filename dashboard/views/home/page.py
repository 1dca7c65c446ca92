"""A summary of the product and its performance."""

from importlib import import_module
from threading import Thread

import streamlit as st

from core.clinical import RESEARCH_USE
from dashboard.views.home import RESULTS_PATH

STAGES = (
    (
        "1. Before the biopsy",
        "Age, size and clinical stage give a rough probability of a complete response (pCR). It cannot stand alone, "
        "so the patient is referred for a biopsy.",
    ),
    (
        "2. With the biopsy",
        "Receptors, grade and the planned regimen move it. A prediction set shows whether pCR or residual disease is "
        "settled, or both stay open.",
    ),
    (
        "3. During treatment",
        "The tumour's shrinkage on a later MRI updates it, with no further biopsy. It is no basis for stopping "
        "treatment or omitting surgery.",
    ),
)
TOOLS = (
    ("mri", "MRI", "radiology", "Measure diameter and volume from a box that you draw."),
    ("slide", "Slide", "biotech", "Map tumour-like and lymphocyte-rich tissue on a biopsy slide."),
    ("worklist", "Worklist", "checklist", "Keep cases from referral to surgery, and print them for the board."),
    ("monitoring", "Monitoring", "monitoring", "Compare saved predictions with outcomes, and recalibrate."),
)


@st.cache_resource(show_spinner=False)
def preload_prediction_modules() -> None:
    """Import what the tour and the patient view need while the first visitor reads this page."""
    Thread(target=import_module, args=["dashboard.views.tour.steps"], daemon=True).start()


st.title("NeoResponse", anchor=False)
st.markdown("**Predicts how a breast cancer will respond to neoadjuvant therapy, and says how sure it is.**")
with st.container(horizontal=True):
    if st.button("Take the five-minute tour", type="primary"):
        st.switch_page("views/tour/page.py")
    if st.button("Open a patient"):
        st.switch_page("views/patient/page.py")

with st.grid(3, min_column_width=280, border=True):
    for title, text in STAGES:
        st.markdown(f"**{title}**  \n{text}")

grid = st.grid(4, min_column_width=200)
for package, title, icon, text in TOOLS:
    with grid.cell(), st.container(gap=None):
        st.page_link(f"views/{package}/page.py", label=title, icon=f":material/{icon}:")
        st.caption(text)

st.header("How well it does at other hospitals", anchor=False)
st.html(RESULTS_PATH)
st.page_link("views/models/page.py", label="Read the model card", icon=":material/description:")
st.caption(RESEARCH_USE)
preload_prediction_modules()
