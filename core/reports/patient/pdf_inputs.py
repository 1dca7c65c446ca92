"""Lays out any number of (label, value) inputs in columns, without truncating any."""

from collections.abc import Sequence
from typing import NamedTuple

from core.reports.patient.pdf_canvas import LINE_HEIGHT_MM_PER_POINT, MUTED_COLOUR, PdfCanvas

type LabelledValue = tuple[str, str]

_MIN_COLUMN_WIDTH = 39
_MIN_ALIGNED_COLUMN_WIDTH = 54
"""In narrower columns, each value is right-aligned and takes the width that its own label leaves."""
_MAX_WORD_PROPORTION = 0.6
_LABEL_GAP = 1.5
_WRAP_TOLERANCE = 0.1


class _Style(NamedTuple):
    column_count: int
    column_gap: float
    font_size: float
    row_gap: float


# From the most spacious to the densest.
_STYLES = (
    _Style(2, 8, 7.5, 2.1),
    _Style(3, 8, 7.5, 1.2),
    _Style(3, 6, 7.5, 0.4),
    _Style(2, 8, 7.5, 0.5),
    _Style(4, 6, 7, 0.5),
    _Style(2, 5, 6.5, 0.2),
)


class _Cell(NamedTuple):
    x: float
    y: float
    width: float
    height: float
    label_width: float


def draw_inputs(
    canvas: PdfCanvas, inputs: Sequence[LabelledValue], x: float, y: float, width: float, height: float
) -> Sequence[LabelledValue]:
    """Draw `inputs` in the first style that fits them all, or else in the one that fits most. Return the rest."""
    style, cells = _STYLES[0], list[_Cell]()
    for candidate in _STYLES:
        candidate_cells = _compute_cells(canvas, inputs, candidate, width, height)
        if len(candidate_cells) > len(cells):
            style, cells = candidate, candidate_cells
        if len(cells) == len(inputs):
            heights = [cell.height for cell in cells]
            balanced_height = sum(heights) / style.column_count + max(heights)
            cells = _compute_cells(canvas, inputs, style, width, min(height, balanced_height))
            break
    for (label, value), cell in zip(inputs, cells, strict=False):
        left, top, size = x + cell.x, y + cell.y, style.font_size
        canvas.draw_text(label, left, top, cell.label_width, cell.height, size=size, colour=MUTED_COLOUR)
        indent = cell.label_width + _LABEL_GAP
        is_narrow = cell.width < _MIN_ALIGNED_COLUMN_WIDTH
        canvas.draw_text(value, left + indent, top, cell.width - indent, cell.height, size=size, align_right=is_narrow)
    return inputs[len(cells) :]


def _compute_cells(
    canvas: PdfCanvas, inputs: Sequence[LabelledValue], style: _Style, width: float, height: float
) -> list[_Cell]:
    """Fill each column from the top, and return a cell for each of the leading inputs that fit."""
    column_width = (width - style.column_gap * (style.column_count - 1)) / style.column_count
    if column_width < _MIN_COLUMN_WIDTH:
        return []
    label_widths = _compute_label_widths(canvas, inputs, column_width, style.font_size)
    cells, column_index, y = [], 0, 0.0
    for (label, value), label_width in zip(inputs, label_widths, strict=True):
        line_count = max(
            canvas.count_lines(label, label_width, style.font_size),
            canvas.count_lines(value, column_width - label_width - _LABEL_GAP, style.font_size),
        )
        cell_height = min(height, line_count * style.font_size * LINE_HEIGHT_MM_PER_POINT + style.row_gap)
        if y + cell_height > height:
            column_index, y = column_index + 1, 0.0
        if column_index == style.column_count:
            break
        cells.append(_Cell(column_index * (column_width + style.column_gap), y, column_width, cell_height, label_width))
        y += cell_height
    return cells


def _compute_label_widths(
    canvas: PdfCanvas, inputs: Sequence[LabelledValue], column_width: float, font_size: float
) -> list[float]:
    """Limit each label so that no word of its value is split, unless the word exceeds _MAX_WORD_PROPORTION."""
    text_widths = [canvas.measure_text(label, font_size) for label, _ in inputs]
    if column_width >= _MIN_ALIGNED_COLUMN_WIDTH:
        text_widths = [max(text_widths)] * len(inputs)
    label_widths = []
    for (_, value), text_width in zip(inputs, text_widths, strict=True):
        word_width = max((canvas.measure_text(word, font_size) for word in value.split()), default=0)
        value_width = min(word_width + _WRAP_TOLERANCE, _MAX_WORD_PROPORTION * column_width)
        label_widths.append(min(text_width, column_width - _LABEL_GAP - value_width))
    return label_widths
