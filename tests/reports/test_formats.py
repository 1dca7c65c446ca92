import pandas as pd
import plotly.graph_objects as go
import pytest
from markdown_it import MarkdownIt

from core.reports.document import BulletList, Preformatted, Section
from core.reports.html import render_html_report
from core.reports.markdown import escape_markdown, render_markdown

MARKUP = "<img src=x> *a* _b_ `c` [d](e) \\* |"


@pytest.mark.parametrize("text", [MARKUP, "<https://example.org>", "![a](b)", "__a__"])
def test_escaped_markdown_parses_as_the_original_text(text):
    [inline] = MarkdownIt().parseInline(escape_markdown(text))
    assert [(token.type, token.content) for token in inline.children] == [("text", text)]


def test_markdown_keeps_each_cell_in_its_column_and_omits_charts():
    section = Section("Title", [pd.DataFrame({"a|b": [MARKUP], "c": ["two\nlines"]}), go.Figure()])
    tokens = MarkdownIt().enable("table").parse(render_markdown("Report", [section]))
    texts = [token.children[0].content for token in tokens if token.type == "inline"]
    assert texts == ["Report", "Title", "a|b", "c", MARKUP, "two lines"]


def test_html_escapes_titles_paragraphs_headers_and_cells():
    html = render_html_report(MARKUP, [Section(MARKUP, [MARKUP, pd.DataFrame({MARKUP: [MARKUP]})])])
    assert "<img src=x>" not in html
    assert html.count("&lt;img src=x&gt;") == 6


def test_lists_and_preformatted_text_stay_text_in_both_formats():
    sections = [Section("Title", [BulletList([MARKUP]), "Paragraph", Preformatted(f"```\n{MARKUP}")])]
    for html in (render_html_report("Report", sections), MarkdownIt().render(render_markdown("Report", sections))):
        assert "<img src=x>" not in html
        assert html.count("&lt;img src=x&gt; *a*") == 2
