"""The model card view."""

from pathlib import Path

COMPARISON_PATH = Path(__file__).with_name("comparison.html")
"""Written from the shipped models by `python -m benchmarks.shipped_results`, since its intervals are slow."""
