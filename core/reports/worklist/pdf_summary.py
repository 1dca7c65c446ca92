"""The table of cases that starts a board's PDF."""

from collections.abc import Sequence
from itertools import batched

from core.cases import Case, format_local_time, get_current_timestamp
from core.cases.worklist.entities import SortColumn
from core.clinical import RESEARCH_USE
from core.reports.patient.pdf_canvas import MUTED_COLOUR, RULE_COLOUR, PdfCanvas
from core.reports.patient.pdf_layout import BODY_TOP_Y, FOOTER_Y, FULL_WIDTH, LEFT_X
from core.reports.patient.wording import STATE_LABELS
from core.reports.worklist.wording import (
    COLUMN_LABELS,
    describe_outcome_cell,
    describe_probability_cell,
    format_case_count,
)

_ROWS_PER_PAGE = 22
# Millimetres.
_ROW_HEIGHT, _CELL_GAP, _NUMBER_WIDTH = 10.5, 2, 8
_COLUMN_WIDTHS = {
    SortColumn.IDENTIFIER: 30,
    SortColumn.SUBTYPE: 23,
    SortColumn.REGIMEN: 30,
    SortColumn.PROBABILITY: 36,
    SortColumn.STATE: 24,
    SortColumn.OUTCOME: 29,
}
_FOOTNOTE = "Ranges are 95% intervals. Each case's numbered report follows, with its notices and limits."


def draw_summary(canvas: PdfCanvas, cases: Sequence[Case], title: str) -> None:
    """Add the pages of the table to `canvas`."""
    subtitle = f"{format_case_count(len(cases))} · printed {format_local_time(get_current_timestamp())}"
    for numbered_cases in batched(enumerate(cases, start=1), _ROWS_PER_PAGE, strict=False):
        canvas.add_page()
        canvas.draw_text(f"NeoResponse · {subtitle}", LEFT_X, 12, FULL_WIDTH, colour=MUTED_COLOUR)
        canvas.draw_text(title, LEFT_X, 17, FULL_WIDTH, 13, size=18, bold=True)
        canvas.draw_text(RESEARCH_USE, LEFT_X, 32, FULL_WIDTH, bold=True, colour=MUTED_COLOUR)
        y = _draw_row(canvas, "No.", COLUMN_LABELS, BODY_TOP_Y + 2, 7, is_header=True)
        for number, case in numbered_cases:
            y = _draw_row(canvas, str(number), _build_cells(case), y, _ROW_HEIGHT, is_header=False)
        canvas.draw_text(_FOOTNOTE, LEFT_X, FOOTER_Y, FULL_WIDTH, size=7, colour=MUTED_COLOUR)


def _build_cells(case: Case) -> dict[SortColumn, str]:
    version = case.latest_version
    fields = version.record["fields"]
    percentage, detail = describe_probability_cell(version.current_result, case.postoperative_scoring)
    return {
        SortColumn.IDENTIFIER: case.patient_id,
        SortColumn.SUBTYPE: fields["subtype"] or "Unknown",
        SortColumn.REGIMEN: fields["regimen"] or "Not given",
        SortColumn.PROBABILITY: f"{percentage} ({detail})" if detail else percentage or "No prediction",
        SortColumn.STATE: STATE_LABELS[version.state],
        SortColumn.OUTCOME: describe_outcome_cell(fields["outcome"], fields["rcb_class"]),
    }


def _draw_row(
    canvas: PdfCanvas, number: str, cells: dict[SortColumn, str], top: float, height: float, *, is_header: bool
) -> float:
    """Return the y below the row."""
    x, y = LEFT_X + _NUMBER_WIDTH, top + 1.5
    canvas.draw_text(number, LEFT_X, y, _NUMBER_WIDTH, size=8, bold=is_header, colour=MUTED_COLOUR)
    for column, width in _COLUMN_WIDTHS.items():
        is_bold = is_header or column is SortColumn.IDENTIFIER
        canvas.draw_text(cells[column], x, y, width - _CELL_GAP, height - 2, size=8, bold=is_bold)
        x += width
    canvas.fill_rectangle(LEFT_X, top + height, FULL_WIDTH, 0.2, RULE_COLOUR)
    return top + height
