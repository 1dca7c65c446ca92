"""Markdown output. The dashboard imports this module at start-up, so it loads neither pandas nor Plotly."""

import re
from collections.abc import Sequence
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    import pandas as pd

    from core.reports.document import Block, Section

INLINE_SYNTAX = "\\`*_[]<>|"
"""The characters that start code, emphasis, a link, HTML or a table cell."""


def escape_markdown(text: str, characters: str = INLINE_SYNTAX) -> str:
    """Return `text` on one line, with each of `characters` escaped by a backslash."""
    return re.sub(f"[{re.escape(characters)}]", r"\\\g<0>", " ".join(text.split()))


def render_markdown(title: str, sections: Sequence[Section]) -> str:
    """Render `sections` without their charts."""
    parts = [f"# {escape_markdown(title)}"]
    for section in sections:
        parts += [f"## {escape_markdown(section.title)}", render_markdown_blocks(section.blocks)]
    return "\n\n".join(filter(None, parts)) + "\n"


def render_markdown_blocks(blocks: Sequence[Block]) -> str:
    """Render `blocks` without their charts."""
    import pandas as pd

    from core.reports.document import BulletList, Preformatted

    parts = []
    for block in blocks:
        match block:
            case str():
                parts.append(escape_markdown(block))
            case BulletList(items):
                parts.append("\n".join(f"- {escape_markdown(item)}" for item in items))
            case Preformatted(text):
                # Indented rather than fenced, so that no text can end the block.
                parts.append("\n".join(f"    {line}" for line in text.splitlines()))
            case pd.DataFrame():
                parts.append(render_markdown_table(block))
    return "\n\n".join(parts)


def render_markdown_table(table: pd.DataFrame) -> str:
    rows = [table.columns, ["---"] * table.shape[1], *table.to_numpy()]
    return "\n".join(f"| {' | '.join(escape_markdown(str(cell)) for cell in row)} |" for row in rows)
