"""The time to open the worklist with 100,000 synthetic cases, relative to 100.

python -m benchmarks.worklist
"""

import random
import sqlite3
import statistics
import tempfile
import time
from collections.abc import Callable
from contextlib import ExitStack, closing
from functools import partial
from pathlib import Path
from timeit import timeit

from playwright.sync_api import Page

from core.application.cases import (
    CaseFilter,
    CaseOrder,
    CaseState,
    OutcomeFilter,
    SortColumn,
    count_cases_by_state,
    list_cases,
)
from core.application.cases.repository import open_repository
from core.application.context import Context, create_context
from core.cases import schema
from tests.support.browser import add_server_cookies, launch_chromium
from tests.support.cases import import_table
from tests.support.server import run_server
from tests.support.websocket_client import connect_client

BASE_CASE_COUNT, COPY_COUNT = 100, 1_000
ROUND_COUNT = 5
COLUMN_CHOICES = {
    "age": range(30, 80),
    "ct": range(1, 5),
    "er": ("positive", "negative", ""),
    "pr": ("positive", "negative", ""),
    "her2": ("positive", "negative", "negative", "pending", ""),
    "regimen": ("TCHP", "AC-T", "KEYNOTE-522", ""),
    "outcome": ("pcr", "early", "advanced", "", ""),
}
QUERIES = {
    **{f"sorted by {column}": (CaseFilter(), CaseOrder(column, is_descending=True)) for column in SortColumn},
    "search": (CaseFilter(search="s042-77"), CaseOrder(SortColumn.UPDATED, is_descending=True)),
    "two filters": (
        CaseFilter(state=CaseState.COMPLETE, outcome=OutcomeFilter.UNKNOWN),
        CaseOrder(SortColumn.PROBABILITY),
    ),
}


def build_store(data_directory: Path, copy_count: int) -> Context:
    """Import BASE_CASE_COUNT cases, and copy their rows in SQL under other identifiers and earlier times."""
    context, generator = create_context(data_directory), random.Random(0)
    rows = [
        ",".join([f"S{index:03d}", *(str(generator.choice(choices)) for choices in COLUMN_CHOICES.values())])
        for index in range(BASE_CASE_COUNT)
    ]
    import_table(context, "\n".join([",".join(["patient_id", *COLUMN_CHOICES]), *rows]))
    expressions = {name: f"{name} || '-' || copy" for name in ("patient_id", "search_key")}
    expressions["result"] = "json_set(result, '$.patient_id', patient_id || '-' || copy)"
    expressions["updated_at"] = "strftime('%Y-%m-%dT%H:%M:%f+00:00', updated_at, -copy || ' minutes')"
    with closing(sqlite3.connect(open_repository(context).database.path)) as connection, connection:
        connection.executescript("PRAGMA synchronous = OFF; CREATE TEMP TABLE copies (copy)")
        connection.executemany("INSERT INTO copies VALUES (?)", zip(range(1, copy_count)))
        for table in (schema.cases, schema.versions):
            names = table.columns.keys()
            values = ", ".join(expressions.get(name, name) for name in names)
            connection.execute(f"INSERT INTO {table} ({', '.join(names)}) SELECT {values} FROM copies, {table}")
    return context


def query_page(context: Context, case_filter: CaseFilter, order: CaseOrder) -> None:
    count_cases_by_state(context, case_filter)
    list_cases(context, case_filter, order, limit=20)


def compare_times(
    title: str, functions: list[Callable[[], object]], clock: Callable[[], float] = time.perf_counter
) -> None:
    """Interleave the two measurements, so that background load affects both. The first round is a warm-up."""
    rounds = [[timeit(function, timer=clock, number=1) for function in functions] for _ in range(ROUND_COUNT + 1)][1:]
    small_seconds, large_seconds = map(statistics.median, zip(*rounds, strict=True))
    print(
        f"{title}: {small_seconds:.3f} s at {BASE_CASE_COUNT} cases, {large_seconds:.3f} s at "
        f"{BASE_CASE_COUNT * COPY_COUNT:,}, {large_seconds / small_seconds:.2f}x",
        flush=True,
    )


def measure_page_load(page: Page, url: str, expected_text: str) -> float:
    """Return the seconds until `expected_text` is visible."""
    start_time = time.perf_counter()
    page.goto(url, wait_until="commit")
    page.wait_for_function(
        "text => document.querySelector('[data-testid=stMain]')?.innerText.includes(text)",
        arg=expected_text,
        polling=10,
    )
    return time.perf_counter() - start_time


def main() -> None:
    with ExitStack() as stack:
        contexts, servers = [], []
        for copy_count in (1, COPY_COUNT):
            directory = Path(stack.enter_context(tempfile.TemporaryDirectory()))
            contexts.append(build_store(directory / "data", copy_count))
            servers.append(stack.enter_context(run_server(directory, data_directory=directory / "data")))
        for title, query in QUERIES.items():
            functions = [partial(query_page, context, *query) for context in contexts]
            compare_times(f"Queries alone (CPU), {title}", functions, time.process_time)
        clients = [stack.enter_context(connect_client(server, "worklist")) for server in servers]
        compare_times("Opening, server alone", [client.run for client in clients])
        browser, page_loads = stack.enter_context(launch_chromium()), []
        for server in servers:
            add_server_cookies(page := browser.new_page(), server)
            page_loads.append(partial(measure_page_load, page, f"{server.url}/worklist", "S000"))
        compare_times("Opening, in a browser", page_loads)


if __name__ == "__main__":
    main()
