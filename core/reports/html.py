"""A report as one HTML file that opens without a network."""

import re
from collections.abc import Sequence
from html import escape
from pathlib import Path

import pandas as pd
import plotly.graph_objects as go

from core.reports.document import Block, BulletList, Preformatted, Section
from core.reports.forest_plot import ForestPlot, render_forest_html
from core.system.files import write_file_atomically

_INTERVAL = re.compile(r"\(\S+ to \S+\)")


def render_html_report(title: str, sections: Sequence[Section]) -> str:
    import jinja2
    from plotly.offline import get_plotlyjs

    environment = jinja2.Environment(loader=jinja2.PackageLoader("core.reports"), autoescape=True)
    rendered_sections = [(section.title, [_render_block(block) for block in section.blocks]) for section in sections]
    template = environment.get_template("report.html")
    return template.render(title=title, sections=rendered_sections, plotly=get_plotlyjs())


def write_html_report(path: Path, title: str, sections: Sequence[Section]) -> None:
    write_file_atomically(path, render_html_report(title, sections))


def render_table_html(table: pd.DataFrame) -> str:
    """Return `table` with its text escaped, in a container that scrolls if the table is too wide."""
    header = "".join(f'<th scope="col">{escape(str(name))}</th>' for name in table.columns)
    rows = ("".join(f"<td>{_render_cell(cell)}</td>" for cell in row) for row in table.to_numpy())
    body = "".join(f"<tr>{cells}</tr>\n" for cells in rows)
    return (
        f'<div class="nr-table" tabindex="0"><table><thead><tr>{header}</tr></thead><tbody>{body}</tbody></table></div>'
    )


def _render_cell(cell: object) -> str:
    """An interval is marked, so that a narrow column does not wrap inside it."""
    return _INTERVAL.sub(r'<span class="nr-bounds">\g<0></span>', escape(str(cell)))


def _render_block(block: Block) -> str:
    from markupsafe import Markup

    if isinstance(block, str):
        return Markup("<p>{}</p>").format(block)
    if isinstance(block, BulletList):
        return Markup("<ul>{}</ul>").format(Markup().join(map(Markup("<li>{}</li>").format, block.items)))
    if isinstance(block, Preformatted):
        return Markup("<pre>{}</pre>").format(block.text)
    if isinstance(block, pd.DataFrame):
        return Markup(render_table_html(block))
    if isinstance(block, ForestPlot):
        return Markup(render_forest_html(block))
    chart = go.Figure(block).update_layout(template="plotly_white")
    return Markup(chart.to_html(full_html=False, include_plotlyjs=False, config={"displayModeBar": False}))
