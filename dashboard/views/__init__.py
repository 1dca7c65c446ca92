"""One package a view. Each has a `page.py`, the script that Streamlit runs."""
