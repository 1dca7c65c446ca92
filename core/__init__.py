"""Everything NeoResponse computes. Nothing here imports Streamlit."""
