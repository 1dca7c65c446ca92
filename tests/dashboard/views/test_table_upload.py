from playwright.sync_api import expect

from core.application.tables import list_profiles
from tests.support.browser import (
    click_button,
    fill_field,
    map_column,
    open_reading_tab,
    open_view,
    upload_file,
)
from tests.support.cases import get_latest_version

SITE_EXPORT = """ID;Edad;Tamaño (mm);RE;RE bis;HER2;FISH;Grado;regimen
{};54;34,5;positivo;<1%;2+;no;3;Protocolo Z
{};61;20;positivo;80%;3+;;77;TCHP
"""


def choose_answer(page, label):
    page.get_by_test_id("stRadio").get_by_text(label).first.click()
    click_button(page, "Continue")


def test_site_export_is_mapped_once_and_joined(new_page, start_server, tmp_path):
    server, page, path = start_server(), new_page(), tmp_path / "site.csv"
    path.write_bytes(SITE_EXPORT.format("A", "B").encode("cp1252"))
    open_view(page, server, "worklist")
    upload_file(page, path)
    choose_answer(page, "Western European")
    expect(page.get_by_text('What does "no" in FISH mean?')).to_be_visible()
    fill_field(page, "Or type another meaning, which is used instead", "purple")
    click_button(page, "Continue")
    expect(page.get_by_role("alert")).to_contain_text("purple")
    fill_field(page, "Or type another meaning, which is used instead", "not amplified")
    click_button(page, "Continue")
    open_reading_tab(page, "Options")
    fill_field(page, "Codes that mean unknown", "77, 88")
    click_button(page, "Read again")

    reading = page.locator(".nr-reading")
    open_reading_tab(page, "Values")
    expect(reading).to_contain_text("positivo → positive · 2 rows")
    expect(reading).to_contain_text("Protocolo Z → unreadable")
    fill_field(page, "Means", "paclitaxel, carboplatin")
    click_button(page, "Set meaning")
    expect(reading).to_contain_text("Protocolo Z → taxane + platinum, as answered · 1 row")

    map_column(page, "RE bis", "ER")
    expect(page.get_by_text("ER is already read from RE.")).to_be_visible()
    expect(reading).to_contain_text("positivo")
    click_button(page, "Use RE bis and ignore RE")
    expect(reading).to_contain_text("<1% → negative")
    open_reading_tab(page, "Profile")
    fill_field(page, "Profile name", "Madrid")
    click_button(page, "Save my answers")
    expect(page.get_by_text("Read with the saved profile Madrid")).to_be_visible()

    page = new_page()
    path.write_bytes(SITE_EXPORT.format("C", "D").encode("cp1252"))
    (tmp_path / "nodes.csv").write_text("patient_id,cn\nD,N0\nC,N1\n")
    open_view(page, server, "worklist")
    upload_file(page, path)
    expect(page.get_by_text("Read with the saved profile Madrid")).to_be_visible()
    expect(page.locator(".nr-reading")).to_be_hidden()
    upload_file(page, tmp_path / "nodes.csv")
    expect(page.get_by_text("Joined by identifier")).to_be_visible()
    click_button(page, "Save to the worklist")
    expect(page.get_by_text("Cases saved: 2.")).to_be_visible()
    fields = get_latest_version(server.context, "C").record["fields"]
    assert [fields[name] for name in ("tumour_size_mm", "cn", "er", "her2")] == [34.5, 1, "negative", "negative"]
    assert get_latest_version(server.context, "D").record["fields"]["grade"] is None
    assert [profile.name for profile in list_profiles(server.context)] == ["Madrid"]
    server.assert_no_errors_logged()
