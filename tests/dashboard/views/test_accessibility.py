"""Runs axe-core on every view, with a result on screen. The page fixture fails on a request to an external host."""

import pytest
from axe_playwright_python.sync_playwright import Axe
from playwright.sync_api import expect

from dashboard.views.tour.steps import STEPS
from tests.support.browser import click_button, fill_field, navigate_to, open_view, upload_file, wait_until_idle
from tests.support.cases import BASELINE_CSV, PATHOLOGY_CSV, import_table
from tests.support.server import run_server
from tests.support.site_cohorts import build_site_frame

# Streamlit's navigation puts a div between its list and the items, which no theme or CSS can change.
# It is excluded from the two rules about list structure only.
NAVIGATION_SELECTOR = '[data-testid="stSidebarNavItems"]'
RULE_OVERRIDES = [
    {"id": "list", "selector": f"ul:not({NAVIGATION_SELECTOR}), ol"},
    {"id": "listitem", "selector": f"li:not({NAVIGATION_SELECTOR} li)"},
]

_FIND_VIOLATIONS_SCRIPT = """async rules => {
    axe.configure({rules});
    const {violations} = await axe.run({resultTypes: ["violations"]});
    return violations.flatMap(({id, nodes}) => nodes
        .filter(node => ["serious", "critical"].includes(node.impact))
        .map(node => `${id}: ${node.html.slice(0, 200)} ${node.failureSummary}`));
}"""


def find_serious_violations(page):
    if not page.evaluate("'axe' in window"):
        page.evaluate(Axe().axe_script)
    return page.evaluate(_FIND_VIOLATIONS_SCRIPT, RULE_OVERRIDES)


# Each generator drives one view. At every state to check, it yields a locator that must be visible.


def drive_home(page, upload_directory):
    yield page.get_by_role("figure")


def drive_tour(page, upload_directory):
    for step_index, step in enumerate(STEPS):
        if step_index:
            click_button(page, "Next")
        yield page.get_by_role("heading", name=step.title, exact=True)


def drive_patient(page, upload_directory):
    yield page.get_by_text("Blank template")
    page.get_by_text("Synthetic example").click()
    click_button(page, "Fill in the example's biopsy")
    yield page.locator(".nr-p-values").nth(1)


def drive_worklist(page, upload_directory):
    (upload_directory / "pathology.csv").write_text(PATHOLOGY_CSV)
    page.get_by_text("Add patients or pathology").click()
    upload_file(page, upload_directory / "pathology.csv")
    yield page.get_by_role("button", name="Save to the worklist")
    click_button(page, "007")
    click_button(page, "Enter pathology")
    yield page.get_by_label("ER", exact=True)
    click_button(page, "Delete")
    yield page.get_by_role("dialog")
    page.keyboard.press("Escape")


def drive_slide(page, upload_directory):
    yield page.get_by_text("Highest tiles")


def drive_mri(page, upload_directory):
    page.get_by_text("Synthetic example").click()
    yield page.get_by_alt_text("Axial subtraction image")


def drive_monitoring(page, upload_directory):
    yield page.get_by_text("more patients had pCR than predicted")
    click_button(page, "Recalibrate and save")
    yield page.get_by_text("Saved as site-")


def drive_audit_log(page, upload_directory):
    yield page.get_by_test_id("stDataFrame")


def drive_stored_data(page, upload_directory):
    fill_field(page, "Patient identifier", "007")
    yield page.get_by_role("table")


def drive_site_settings(page, upload_directory):
    yield page.get_by_role("button", name="Save settings")


def drive_chart_view(page, upload_directory):
    yield page.locator(".js-plotly-plot")


def drive_local_cohort(page, upload_directory):
    build_site_frame(80).to_csv(upload_directory / "site.csv", index=False)
    upload_file(page, upload_directory / "site.csv")
    yield page.get_by_role("table")
    page.get_by_text("Train a model", exact=True).click()
    yield page.get_by_label("Name of the new model")


def drive_slide_models(page, upload_directory):
    page.get_by_role("tab").nth(1).click()
    yield page.locator(".js-plotly-plot:visible")


# Title, URL path and driver. Users bookmark the paths, so they must not change.
VIEWS = [
    ("Home", "", drive_home),
    ("Guided tour", "tour", drive_tour),
    ("Patient", "patient", drive_patient),
    ("Worklist", "worklist", drive_worklist),
    ("MRI", "mri", drive_mri),
    ("Slide", "slide", drive_slide),
    ("Monitoring", "monitoring", drive_monitoring),
    ("Site settings", "site_settings", drive_site_settings),
    ("What if", "what_if", drive_chart_view),
    ("Model card", "models", drive_chart_view),
    ("Local cohort", "local_cohort", drive_local_cohort),
    ("Slide models", "slide_reports", drive_slide_models),
    ("Audit log", "audit", drive_audit_log),
    ("Stored data", "stored_data", drive_stored_data),
]


@pytest.fixture
def server_with_cases(tmp_path_factory):
    """A server with a case in every state, and enough outcomes for a drift alert."""
    with run_server(tmp_path_factory.mktemp("server")) as server:
        frame = build_site_frame(80).filter(regex="^(?!original_)")
        import_table(server.context, frame.drop(columns="outcome").to_csv(index=False))
        import_table(server.context, frame[["patient_id", "outcome"]].to_csv(index=False))
        import_table(server.context, BASELINE_CSV)
        yield server


@pytest.mark.parametrize(
    ("color_scheme", "width"), [("light", 1366), pytest.param("dark", 820, marks=pytest.mark.extended)]
)
def test_views_have_no_serious_violations(new_page, server_with_cases, tmp_path, color_scheme, width):
    # A tall viewport, because axe measures contrast most reliably on visible elements.
    page = new_page(color_scheme=color_scheme, viewport={"width": width, "height": 2000})
    open_view(page, server_with_cases)
    expect(page.get_by_test_id("stSidebarNavLink")).to_contain_text([title for title, _, _ in VIEWS])
    expect(page.get_by_test_id("stSidebarNavLink")).to_have_count(len(VIEWS))
    violations = []
    for title, url_path, drive_view in VIEWS:
        navigate_to(page, title)
        assert page.url.partition("?")[0] == f"{server_with_cases.url}/{url_path}"
        for locator in drive_view(page, tmp_path):
            expect(locator.first).to_be_visible()
            wait_until_idle(page)
            expect(page.get_by_test_id("stAlertContentError")).to_have_count(0)
            violations += [f"{title}: {violation}" for violation in find_serious_violations(page)]
    assert not violations, "\n".join(violations)
    server_with_cases.assert_no_errors_logged()


def test_check_detects_low_contrast_and_invalid_list(page):
    page.set_content('<html lang="en"><title>Invalid</title><p style="color: #ccc">Faint</p><ul><p>No item</p></ul>')
    assert {violation.split(":")[0] for violation in find_serious_violations(page)} == {"color-contrast", "list"}
