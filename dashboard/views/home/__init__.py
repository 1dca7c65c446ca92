"""The home view."""

from pathlib import Path

RESULTS_PATH = Path(__file__).with_name("results.html")
"""Written from the shipped models by `python -m benchmarks.shipped_results`, so the view needs no numerical library."""
