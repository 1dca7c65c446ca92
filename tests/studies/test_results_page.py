from xml.etree import ElementTree

import pytest

from benchmarks.shipped_results import (
    FOREST_PLOT_PATH,
    RESULTS_PAGE_PATH,
    render_forest_svg,
    render_home_results,
    render_model_comparison,
    summarize_shipped_results,
    update_generated_parts,
)
from dashboard.views.home import RESULTS_PATH
from dashboard.views.models import COMPARISON_PATH

STALE_MESSAGE = "Run python -m benchmarks.shipped_results"


@pytest.fixture(scope="module")
def summary():
    return summarize_shipped_results()


def test_results_page_matches_the_shipped_models(summary):
    page = RESULTS_PAGE_PATH.read_text(encoding="utf-8")
    edited_page = page.replace(str(summary.overall.auc), "0.999")
    assert edited_page != page, STALE_MESSAGE
    assert update_generated_parts(edited_page, summary) == page, STALE_MESSAGE


def test_forest_plot_shows_the_shipped_aucs(summary):
    assert FOREST_PLOT_PATH.read_text(encoding="utf-8") == render_forest_svg(summary), STALE_MESSAGE
    values = [row[2].text for row in ElementTree.parse(FOREST_PLOT_PATH).iterfind(".//{*}tbody/{*}tr")]
    assert values == [f"{group.auc.value:.2f}" for group in [*summary.cohorts, summary.overall]]


def test_dashboard_results_match_the_shipped_models(summary):
    assert RESULTS_PATH.read_text(encoding="utf-8") == render_home_results(summary), STALE_MESSAGE
    assert COMPARISON_PATH.read_text(encoding="utf-8") == render_model_comparison(), STALE_MESSAGE
