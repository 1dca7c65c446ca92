"""Compare a rerun with García-Galindo et al.'s Tables 4 to 6: python -m benchmarks.published [EVALUATION]"""

import sys
from pathlib import Path

from core.reports.markdown import render_markdown_table
from core.sequential.evaluation.results import load_evaluation
from core.studies.published_figures import build_comparison_tables
from core.system.directories import SHIPPED_MODELS_DIRECTORY

if __name__ == "__main__":
    evaluation_directory = Path(sys.argv[1]) if sys.argv[1:] else SHIPPED_MODELS_DIRECTORY / "paper"
    for number, table in build_comparison_tables(load_evaluation(evaluation_directory)).items():
        print(f"### Table {number}\n\n{render_markdown_table(table)}\n")
