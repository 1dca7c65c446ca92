"""The Streamlit dashboard. Views collect input, call `core.application` and render the result."""
