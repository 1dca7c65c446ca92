"""The views in Chromium, on a running server, against a bare Streamlit page with as many Plotly charts.

Memory is the server's peak so far. `benchmarks.first_paint` times a server that has only just started.
"""

import re
import statistics
import time
from functools import cache
from pathlib import Path

from benchmarks.product.inputs import write_course_csvs, write_patients_csv
from benchmarks.product.measurement import Measurement, measure_neoresponse, print_row
from tests.support.browser import TIMEOUT_MS, add_server_cookies, launch_chromium, open_view, wait_until_idle
from tests.support.server import run_server

VIEW_PATHS = {
    "Home": "",
    "Guided tour": "tour",
    "Patient": "patient",
    "Worklist": "worklist",
    "MRI": "mri",
    "Slide": "slide",
    "Monitoring": "monitoring",
    "Site settings": "site_settings",
    "What if": "what_if",
    "Model card": "models",
    "Local cohort": "local_cohort",
    "Slide models": "slide_reports",
    "Audit log": "audit",
    "Stored data": "stored_data",
}
BASELINE_SCRIPT = """
import streamlit as st
st.title("Bare")
if chart_count := int(st.query_params.get("charts", 0)):
    import plotly.graph_objects as go
    shift = st.slider("Shift", 0, 40)
    for number in range(chart_count):
        st.plotly_chart(go.Figure(go.Scatter(y=[(shift + k * number) % 7 for k in range(40)])), key=str(number))
if "table" in st.query_params and (file := st.file_uploader("Table")):
    import pandas as pd
    st.html(f'<p class="nr-answer">{len(pd.read_csv(file))}</p>')
"""
IDLE_MS = 200
_CHART_DATA_SCRIPT = "[...document.querySelectorAll('.js-plotly-plot')].map(chart => chart.data)"
_IS_REDRAWN_SCRIPT = f"""{_CHART_DATA_SCRIPT}.some((data, index) => data !== window.previousChartData[index])
    && document.querySelector('[data-testid="stApp"]').dataset.testScriptState === 'notRunning'"""


def count_charts(page):
    return page.locator(".js-plotly-plot").count()


def measure_action(server, time_action, repeats):
    seconds = statistics.median(time_action() for _ in range(repeats))
    peak_kb = re.search(r"VmHWM:\s+(\d+)", Path(f"/proc/{server.process.pid}/status").read_text())[1]
    return Measurement(seconds, int(peak_kb) / 1024)


def measure_page_load(page, server, path, repeats):
    def time_page_load():
        start_time = time.perf_counter()
        page.goto(f"{server.url}/{path}")
        page.wait_for_selector("h1")
        wait_until_idle(page, IDLE_MS)
        return time.perf_counter() - start_time - IDLE_MS / 1000

    add_server_cookies(page, server)
    return measure_action(server, time_page_load, repeats)


def measure_tab_change(page, server, title):
    def time_tab_change():
        page.get_by_role("tab").first.click()
        wait_until_idle(page, IDLE_MS)
        start_time = time.perf_counter()
        page.get_by_role("tab", name=title).click()
        page.get_by_role("tabpanel", name=title).get_by_role("heading").first.wait_for()
        wait_until_idle(page, IDLE_MS)
        return time.perf_counter() - start_time - IDLE_MS / 1000

    return measure_action(server, time_tab_change, 3)


def measure_first_map(page, server):
    """Measure until the example slide is encoded, so that its job does not slow the views that follow."""

    def time_first_map():
        start_time = time.perf_counter()
        page.get_by_text("Highest tiles").wait_for(timeout=TIMEOUT_MS)
        return time.perf_counter() - start_time + IDLE_MS / 1000

    return measure_action(server, time_first_map, 1)


def measure_slider_move(page, server, path):
    """Measure from the key press until the script has ended and its charts have been redrawn."""

    def time_slider_move():
        page.evaluate(f"void (window.previousChartData = {_CHART_DATA_SCRIPT})")
        start_time = time.perf_counter()
        page.get_by_role("slider").first.press("ArrowRight")
        page.wait_for_function(_IS_REDRAWN_SCRIPT)
        seconds = time.perf_counter() - start_time
        wait_until_idle(page, IDLE_MS)
        return seconds

    open_view(page, server, path)
    wait_until_idle(page, 800)
    return measure_action(server, time_slider_move, 5)


def measure_upload(page, server, path, table_path):
    def time_upload():
        open_view(page, server, path)
        start_time = time.perf_counter()
        page.locator("input[type=file]").first.set_input_files(table_path)
        page.wait_for_selector(".nr-answer")
        return time.perf_counter() - start_time

    return measure_action(server, time_upload, 3)


def measure_views(work_directory):
    script_path = work_directory / "baseline" / "baseline.py"
    script_path.parent.mkdir()
    script_path.write_text(BASELINE_SCRIPT)
    for table_path in write_course_csvs(work_directory, 150):
        measure_neoresponse("cases", "import", table_path)
    with (
        run_server(work_directory) as server,
        run_server(script_path.parent, script=script_path) as baseline_server,
        launch_chromium() as browser,
    ):
        page = browser.new_page(viewport={"width": 1400, "height": 1000})

        @cache
        def measure_baseline(chart_count):
            name = f"bare page, {chart_count} charts" if chart_count else "bare page"
            return name, measure_page_load(page, baseline_server, f"?charts={chart_count}", 3)

        measure_baseline(0)  # Also warms up the browser.
        for title, path in VIEW_PATHS.items():
            measurements = {"first visit": measure_page_load(page, server, path, 1)}
            if path == "slide":
                measurements["first map, after that"] = measure_first_map(page, server)
            measurements["later visit"] = measure_page_load(page, server, path, 3)
            assert page.get_by_test_id("stSidebarNavLink").count() == len(VIEW_PATHS), "VIEW_PATHS lacks a view"
            named_baseline = measure_baseline(count_charts(page))
            for name, measurement in measurements.items():
                print_row(title, name, measurement, *named_baseline)

        for tab_title in ("By group", "Referral"):
            open_view(page, server, "what_if")
            measurement = measure_tab_change(page, server, tab_title)
            print_row("What if", f"opening {tab_title}", measurement, *measure_baseline(count_charts(page)))
        for tab_title in ("What ε does", "Referral"):
            measurement = measure_slider_move(page, server, f"what_if?what-if-tab={tab_title}")
            chart_count = count_charts(page)
            baseline = measure_slider_move(page, baseline_server, f"?charts={chart_count}")
            print_row("What if", f"slider move, {tab_title}", measurement, f"bare page, {chart_count} charts", baseline)
        for patient_count in (1, 1000, 10_000):
            table_path = write_patients_csv(work_directory, patient_count)
            measurement = measure_upload(page, server, "patient", table_path)
            baseline = measure_upload(page, baseline_server, "?table", table_path)
            print_row("Patient", f"upload of {patient_count:,}", measurement, "bare upload, pandas read", baseline)
