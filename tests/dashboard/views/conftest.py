"""Fixtures for a running dashboard and a real Chromium. A test fails if its page requests an external host."""

import os
from contextlib import ExitStack
from urllib.parse import urlsplit

import pytest
from playwright.sync_api import expect

from tests.support.browser import TIMEOUT_MS, ChromiumNotFoundError, launch_chromium
from tests.support.server import run_server

expect.set_options(timeout=TIMEOUT_MS)


# Autouse, so that a test is skipped before its other fixtures start servers or train models.
@pytest.fixture(scope="session", autouse=True)
def browser():
    """Skip the test if Chromium is missing, or fail it if NEORESPONSE_REQUIRE_CHROMIUM is set."""
    with ExitStack() as stack:
        try:
            chromium = stack.enter_context(launch_chromium())
        except ChromiumNotFoundError as error:
            if os.environ.get("NEORESPONSE_REQUIRE_CHROMIUM"):
                raise
            pytest.skip(str(error))
        yield chromium


@pytest.fixture(scope="session")
def server(tmp_path_factory):
    """One server for all the tests of a process. They share its data directory and log."""
    with run_server(tmp_path_factory.mktemp("server")) as shared_server:
        yield shared_server


@pytest.fixture
def start_server(tmp_path_factory):
    """start_server(*serve_arguments, data_directory=, env=, script=) returns a server for this test alone."""
    with ExitStack() as servers:
        yield lambda *arguments, **options: servers.enter_context(
            run_server(tmp_path_factory.mktemp("server"), *arguments, **options)
        )


@pytest.fixture
def external_requests():
    requests = []
    yield requests
    assert not requests, "the page requested an external host"


@pytest.fixture
def new_page(browser, external_requests):
    """new_page(**context_options) returns a page with its own cookies, as another user would have."""

    def record_if_external(url):
        if urlsplit(url).hostname not in (None, "localhost", "127.0.0.1"):
            external_requests.append(url)

    def record_if_policy_violation(message):
        # The server's content security policy blocks some requests before they are reported.
        if "Content Security Policy" in message.text:
            external_requests.append(message.text)

    def open_page(**options):
        browser_context = browser.new_context(**{"viewport": {"width": 1400, "height": 1000}} | options)
        browser_contexts.callback(browser_context.close)
        browser_context.set_default_timeout(TIMEOUT_MS)
        browser_context.on("request", lambda request: record_if_external(request.url))
        browser_context.on("console", record_if_policy_violation)
        page = browser_context.new_page()
        page.on("websocket", lambda websocket: record_if_external(websocket.url))
        return page

    with ExitStack() as browser_contexts:
        yield open_page


@pytest.fixture
def page(new_page):
    return new_page()
