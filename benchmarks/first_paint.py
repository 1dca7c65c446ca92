"""Time from starting the command until a view is complete in a new browser, against a one-line Streamlit app.

python -m benchmarks.first_paint
"""

import statistics
import sys
import tempfile
import time
from collections.abc import Sequence
from pathlib import Path

from playwright.sync_api import Browser

from tests.support.browser import launch_chromium, wait_until_idle
from tests.support.polling import wait_until
from tests.support.server import NEORESPONSE_EXECUTABLE, find_free_port, is_listening, run_process

REPEAT_COUNT = 3
IDLE_MS = 300
VIEW_PATHS = {"Home": "", "Guided tour": "tour", "What if": "what_if"}
STREAMLIT_OPTIONS = ["--server.address=127.0.0.1", "--server.headless=true", "--browser.gatherUsageStats=false"]


def measure_first_visit(browser: Browser, command: Sequence[object], path: str, directory: Path) -> tuple[float, float]:
    """Return the seconds from starting `command` until the first heading at `path`, and until the view is complete."""
    port = find_free_port()
    with browser.new_page() as page:
        start_time = time.perf_counter()
        with run_process([*command, port], directory / "log", cwd=directory):
            wait_until(lambda: is_listening(port))
            page.goto(f"http://127.0.0.1:{port}/{path}", wait_until="commit")
            page.wait_for_function("document.querySelector('[data-testid=stMain] h1')", polling=10)
            heading_seconds = time.perf_counter() - start_time
            wait_until_idle(page, IDLE_MS)
            return heading_seconds, time.perf_counter() - start_time - IDLE_MS / 1000


def measure_median_visit(browser: Browser, command: Sequence[object], path: str, directory: Path) -> list[float]:
    runs = [measure_first_visit(browser, command, path, directory) for _ in range(REPEAT_COUNT)]
    return [statistics.median(seconds) for seconds in zip(*runs, strict=True)]


def main() -> None:
    baseline_command = [sys.executable, "-m", "streamlit", "run", "baseline.py", *STREAMLIT_OPTIONS, "--server.port"]
    serve_command = [NEORESPONSE_EXECUTABLE, "serve", "--data-dir", "data", "--port"]
    with tempfile.TemporaryDirectory() as directory_name, launch_chromium() as browser:
        directory = Path(directory_name)
        (directory / "baseline.py").write_text("import streamlit as st\nst.title('NeoResponse')\n")
        baseline = measure_median_visit(browser, baseline_command, "", directory)
        for title, path in VIEW_PATHS.items():
            medians = measure_median_visit(browser, serve_command, path, directory)
            for event, seconds, bare_seconds in zip(("first heading", "complete"), medians, baseline, strict=True):
                ratio = seconds / bare_seconds
                print(f"{title}, {event}: {seconds:.2f} s against {bare_seconds:.2f} s for Streamlit, {ratio:.2f}x")


if __name__ == "__main__":
    main()
