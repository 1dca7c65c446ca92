import sys
from pathlib import Path

import pytest
from playwright.sync_api import expect

from core.application.access import AuditFilter, list_audit_events
from tests.support.browser import click_button, download_file, navigate_to, wait_until_idle
from tests.support.polling import wait_until
from tests.support.server import find_free_port, is_listening, run_process, run_server, write_sign_in_file

PROVIDER_SCRIPT = Path(__file__).parents[2] / "support" / "oidc_provider.py"
PROTECTED_PATHS = [
    "/",
    "/worklist",
    "/media/0123.pdf",
    "/_stcore/metrics",
    "/_stcore/host-config",
    "/_stcore/upload_file/session/file",
    "/_stcore/health/../metrics",
]
CAN_OPEN_WEBSOCKET_SCRIPT = """() => new Promise(resolve => {
    const socket = new WebSocket(`ws://${location.host}/_stcore/stream`);
    socket.onopen = () => resolve(true);
    socket.onerror = () => resolve(false);
})"""


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    """A server that requires sign-in, with its identity provider."""
    directory, provider_port = tmp_path_factory.mktemp("sign-in"), find_free_port()
    with run_process([sys.executable, "-P", PROVIDER_SCRIPT, provider_port], directory / "provider.log"):
        wait_until(lambda: is_listening(provider_port))
        port = find_free_port()
        policy_path = write_sign_in_file(
            directory,
            public_url=f"http://127.0.0.1:{port}",
            issuer=f"http://localhost:{provider_port}",
            **{"roles.researcher.groups": ["Research"]},
        )
        with run_server(directory, "--port", port, "--sign-in", policy_path) as protected_server:
            yield protected_server


def sign_in(page, server, subject, *, expects_login_prompt=False):
    page.goto(server.url)
    page.get_by_role("link", name="Sign in").click()
    page.wait_for_url("**/authorize?*")
    assert ("prompt=login" in page.url) == expects_login_prompt
    click_button(page, subject, exact=True, wait=False)


def assert_all_routes_are_unauthorized(page, server):
    from dashboard.server.startup import ROUTES

    for path in PROTECTED_PATHS + [route.path for route in ROUTES]:
        for method in ("GET", "PUT"):
            assert page.request.fetch(server.url + path, method=method).status == 401, path
    assert not page.evaluate(CAN_OPEN_WEBSOCKET_SCRIPT)


def get_page_titles(page):
    wait_until_idle(page)
    return {text.splitlines()[-1] for text in page.get_by_test_id("stSidebarNavLink").all_inner_texts()}


def test_access_follows_role_until_sign_out(server, page):
    slide_route_url = f"{server.url}/slide-tiles/0/preview.json"

    sign_in(page, server, "unverified")
    expect(page.get_by_text("not on the list")).to_be_visible()
    assert_all_routes_are_unauthorized(page, server)

    sign_in(page, server, "entra-role")
    expect(page.get_by_text("Signed in as")).to_contain_text("Researcher")
    assert get_page_titles(page) & {"Worklist", "Slide", "Local cohort", "Audit log"} == {"Local cohort"}
    assert page.request.get(slide_route_url).status == page.request.get(f"{server.url}/media/0.png").status == 403
    page.goto(f"{server.url}/worklist")
    expect(page.get_by_text("needs the viewer, clinician or administrator role")).to_be_visible()
    page.get_by_role("link", name="Sign out").click()

    sign_in(page, server, "listed", expects_login_prompt=True)
    expect(page.get_by_text("Signed in as")).to_contain_text("listed@")
    assert page.evaluate(CAN_OPEN_WEBSOCKET_SCRIPT) and page.request.get(slide_route_url).status == 404
    navigate_to(page, "Audit log")
    assert download_file(page, "Export CSV").count(b"refuse,") == 3

    session_cookies = page.context.cookies()
    page.get_by_role("link", name="Sign out").click()
    expect(page.get_by_text("You are signed out")).to_be_visible()
    page.context.add_cookies(session_cookies)
    assert_all_routes_are_unauthorized(page, server)

    events = list_audit_events(server.context, AuditFilter(actor="listed@"))
    assert [event.action for event in reversed(events)] == ["sign-in", "view", "export", "sign-out"]
