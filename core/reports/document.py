"""The content of a report, independent of its output format: sections of text, tables and charts."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass

import pandas as pd
import plotly.graph_objects as go

from core.reports.forest_plot import ForestPlot


@dataclass(frozen=True)
class BulletList:
    items: Sequence[str]


@dataclass(frozen=True)
class Preformatted:
    """Text for a fixed-width font."""

    text: str


type Block = str | BulletList | Preformatted | pd.DataFrame | go.Figure | ForestPlot


@dataclass(frozen=True)
class Section:
    """Text is plain, never markup. Tables are rendered without their index."""

    title: str
    blocks: Sequence[Block]


def build_table(rows: Iterable[Mapping[str, object]]) -> pd.DataFrame:
    """Return a table of strings. Each row maps a column header to a cell; missing cells are blank."""
    return pd.DataFrame({header: str(cell) for header, cell in row.items()} for row in rows).fillna("")
