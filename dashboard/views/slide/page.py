"""A whole slide with a slide model's heatmap, and the library of uploads."""

import streamlit as st

from dashboard.components.cases.session_state import render_confirmation
from dashboard.components.slide_viewer.panel import render_slide
from dashboard.server.settings import get_context
from dashboard.views.slide.exports import render_exports
from dashboard.views.slide.library import render_delete_button, render_library_table
from dashboard.views.slide.picker import Source, render_picker

context = get_context()
st.title("Slide", anchor=False)
with st.container():
    render_confirmation()
    selection = render_picker(context)

if selection.slide and (result := render_slide(selection.slide, selection.model)):
    render_exports(context, selection.slide, result)
if selection.upload:
    render_delete_button(context, selection.upload)
if selection.source in (Source.UPLOAD, Source.LIBRARY):
    render_library_table(context)
