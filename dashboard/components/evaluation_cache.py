"""Evaluations, cached across sessions."""

from pathlib import Path

import streamlit as st

from core.application.evaluations import Evaluation, get_shipped_evaluation_directory, load_evaluation


def get_evaluation(directory: Path) -> Evaluation:
    modification_times = tuple(path.stat().st_mtime_ns for path in directory.glob("results.parquet"))
    return _load_cached_evaluation(directory, modification_times)


def get_shipped_evaluation(model_name: str) -> Evaluation:
    return get_evaluation(get_shipped_evaluation_directory(model_name))


@st.cache_resource(max_entries=8, show_spinner=False)
def _load_cached_evaluation(directory: Path, modification_times: tuple[int, ...]) -> Evaluation:
    """`modification_times` is only a part of the cache key."""
    return load_evaluation(directory)
