"""Rewrite what is derived from the shipped table models: python -m benchmarks.shipped_results

That is each card.md, the generated parts of docs/results.md, docs/forest-plot.svg and the dashboard's stored results.
"""

import re
from pathlib import Path

from core.artifacts import CARD_FILE
from core.reports.document import Block
from core.reports.forest_plot import render_forest_html
from core.reports.html import render_table_html
from core.reports.markdown import render_markdown_blocks
from core.reports.table_models.card import render_card
from core.reports.table_models.card.inputs import build_effect_table
from core.reports.table_models.card.provenance import build_credit_blocks
from core.reports.table_models.card.within_cohort_checks import build_check_table, build_three_class_table
from core.reports.table_models.external import sections, tables
from core.reports.table_models.external.summary import ExternalSummary, summarize_external_results
from core.reports.table_models.group_table import build_group_table, label_subgroups
from core.reports.table_models.on_treatment import build_scan_blocks, describe_scan_results
from core.reports.table_models.overview import INTENDED_USES, build_model_comparison_table, render_overview_html
from core.sequential import load_model
from core.sequential.evaluation.results import load_evaluation
from core.studies.published_figures import build_comparison_tables
from core.system.directories import SHIPPED_MODELS_DIRECTORY
from dashboard.views.home import RESULTS_PATH
from dashboard.views.models import COMPARISON_PATH

RESULTS_PAGE_PATH = Path(__file__).parents[1] / "docs" / "results.md"
FOREST_PLOT_PATH = RESULTS_PAGE_PATH.with_name("forest-plot.svg")
_GENERATED_PART = re.compile(r"<!-- generated: ([\w-]+) -->.*?<!-- end -->", re.DOTALL)


def summarize_shipped_results() -> ExternalSummary:
    return summarize_external_results(load_evaluation(SHIPPED_MODELS_DIRECTORY / "routine"))


def update_generated_parts(page: str, summary: ExternalSummary) -> str:
    """Return `page` with each generated part recomputed. Raise ValueError unless it has exactly the known parts."""
    parts = _build_generated_parts(summary)
    if (names := sorted(_GENERATED_PART.findall(page))) != sorted(parts):
        raise ValueError(f"page has the generated parts {names}; expected {sorted(parts)}")
    return _GENERATED_PART.sub(
        lambda match: f"<!-- generated: {match[1]} -->\n\n{render_markdown_blocks(parts[match[1]])}\n\n<!-- end -->",
        page,
    )


def _build_generated_parts(summary: ExternalSummary) -> dict[str, list[Block]]:
    routine, radiomics, label = load_model("routine").metadata, load_model("radiomics").metadata, summary.positive_label
    subgroups = label_subgroups(load_evaluation(SHIPPED_MODELS_DIRECTORY / "routine").subgroups)
    paper_tables = build_comparison_tables(load_evaluation(SHIPPED_MODELS_DIRECTORY / "paper"))
    three_class_checks = {"routine": routine["three_class_check"], "radiomics": radiomics["three_class_check"]}
    stage3 = load_model("routine").stage3
    assert stage3 is not None
    return {
        "stage-3": [describe_scan_results(stage3), *build_scan_blocks(stage3)],
        "summary": [
            sections.describe_external_results(summary),
            sections.describe_stage1_results(summary),
            tables.build_baseline_table(summary),
        ],
        "cohorts": [build_group_table("Cohort", summary.cohorts, label)],
        "subtypes": [build_group_table("Subtype", summary.subtypes, label), sections.describe_set_limits(summary)],
        "subgroups": [build_group_table("Subgroup", subgroups, label)],
        "within-cohort-checks": [build_check_table(radiomics["within_cohort_checks"])],
        "three-classes": [build_three_class_table(three_class_checks)],
        "effects": [build_effect_table(routine["effects"])],
        "credits": build_credit_blocks(routine["cohorts"]),
        **{f"paper-table-{number}": [table] for number, table in paper_tables.items()},
    }


def render_forest_svg(summary: ExternalSummary) -> str:
    """Return the AUC forest plot as an image. Its height is that of the rows, the caption, the legend and the axis."""
    plot = tables.build_auc_forest(summary)
    return (
        f'<svg xmlns="http://www.w3.org/2000/svg" width="640" height="{140 + 31 * len(plot.rows)}" '
        'style="background:white;color:#1c2733;font-family:sans-serif"><foreignObject width="100%" height="100%">'
        f'<div xmlns="http://www.w3.org/1999/xhtml" style="padding:16px">{render_forest_html(plot)}</div>'
        "</foreignObject></svg>\n"
    )


def render_home_results(summary: ExternalSummary) -> str:
    stage3 = load_model("routine").stage3
    assert stage3 is not None
    return render_overview_html(summary, stage3)


def render_model_comparison() -> str:
    evaluations = {name: load_evaluation(SHIPPED_MODELS_DIRECTORY / name) for name in INTENDED_USES}
    return render_table_html(build_model_comparison_table(evaluations)) + "\n"


def main() -> None:
    for name in INTENDED_USES:
        (SHIPPED_MODELS_DIRECTORY / name / CARD_FILE).write_text(render_card(load_model(name)), encoding="utf-8")
    summary = summarize_shipped_results()
    page = update_generated_parts(RESULTS_PAGE_PATH.read_text(encoding="utf-8"), summary)
    RESULTS_PAGE_PATH.write_text(page, encoding="utf-8")
    FOREST_PLOT_PATH.write_text(render_forest_svg(summary), encoding="utf-8")
    RESULTS_PATH.write_text(render_home_results(summary), encoding="utf-8")
    COMPARISON_PATH.write_text(render_model_comparison(), encoding="utf-8")


if __name__ == "__main__":
    main()
