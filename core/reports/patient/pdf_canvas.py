"""An A4 document on which text never overflows its box."""

from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import cast

from fpdf import FPDF
from fpdf.drawing_primitives import convert_to_device_color
from fpdf.fonts import TTFFont

TEXT_COLOUR, MUTED_COLOUR, RULE_COLOUR, BACKGROUND_COLOUR = "#17232E", "#55626E", "#D3DCE4", "#F3F6F9"
LINE_HEIGHT_MM_PER_POINT = 0.45
_FONT_FAMILY = "dejavu"
_FONT_DIRECTORY = Path(__file__).with_name("fonts")
REGULAR_FONT_PATH = _FONT_DIRECTORY / "DejaVuSansCondensed.ttf"
_MIN_FONT_SIZE = 5.5
_BASELINE_RATIO = 0.78
_parse_colour = cache(convert_to_device_color)


class PdfCanvas(FPDF):
    """Coordinates and lengths are in millimetres, font sizes in points."""

    def __init__(self) -> None:
        super().__init__(format="A4")
        self.add_font(_FONT_FAMILY, "", REGULAR_FONT_PATH)
        self.add_font(_FONT_FAMILY, "B", _FONT_DIRECTORY / "DejaVuSansCondensed-Bold.ttf")
        self.set_auto_page_break(False)
        self.set_margin(0)
        self.c_margin = 0
        self._is_measuring = False
        # Most text repeats on every page, and measuring it takes longer than drawing it.
        self._measure_line, self._wrap_text = cache(self._compute_line_width), cache(self._compute_lines)

    def draw_text(
        self,
        text: str,
        x: float,
        y: float,
        width: float,
        height: float = 4.5,
        *,
        size: float = 8.5,
        bold: bool = False,
        colour: str = TEXT_COLOUR,
        align_right: bool = False,
    ) -> float:
        """Fit `text` in the box by wrapping, then shrinking, then truncating it. Return the y below the last line."""
        style = "B" if bold else ""
        while True:
            line_height = size * LINE_HEIGHT_MM_PER_POINT
            lines, max_line_count = self._wrap_text(text, width, style, size), max(1, int(height / line_height))
            if len(lines) <= max_line_count or size <= _MIN_FONT_SIZE:
                break
            size -= 0.5
        if len(lines) > max_line_count:
            lines = (*lines[: max_line_count - 1], lines[max_line_count - 1][:-2] + "…")
        self.set_font(_FONT_FAMILY, style, size)
        self.set_text_color(_parse_colour(colour))
        for line in lines:
            line_x = x + width - self._measure_line(line, style, size) if align_right else x
            if not self._is_measuring:
                self.text(line_x, y + line_height * _BASELINE_RATIO, line)
            y += line_height
        return y

    def measure_drawing(self, draw: Callable[[], float]) -> float:
        """Return the result of `draw`, with the output of `draw_text` and `fill_rectangle` suppressed."""
        self._is_measuring = True
        try:
            return draw()
        finally:
            self._is_measuring = False

    def measure_text(self, text: str, size: float) -> float:
        """Return the width of `text` on one line in the regular font."""
        return self._measure_line(text, "", size)

    def count_lines(self, text: str, width: float, size: float) -> int:
        """Return the number of lines of `text` wrapped to `width` in the regular font."""
        return len(self._wrap_text(text, width, "", size))

    def fill_rectangle(self, x: float, y: float, width: float, height: float, colour: str) -> None:
        if not self._is_measuring:
            self.set_fill_color(_parse_colour(colour))
            self.rect(x, y, width, height, style="F")

    def draw_heading(self, text: str, x: float, y: float, width: float) -> float:
        """Return the y at which the section's content starts."""
        self.draw_text(text, x, y, width, 5, size=9.5, bold=True)
        self.fill_rectangle(x, y + 5, width, 0.2, RULE_COLOUR)
        return y + 7

    def _compute_line_width(self, text: str, style: str, size: float) -> float:
        _, point_width = self._get_font(style).get_text_width(self._sanitize_text(text, style), size, None)
        return point_width / self.k

    def _compute_lines(self, text: str, width: float, style: str, size: float) -> tuple[str, ...]:
        if self._measure_line(text, style, size) <= width:
            return (self._sanitize_text(text, style),)
        self.set_font(_FONT_FAMILY, style, size)
        lines = self.multi_cell(width, text=self._sanitize_text(text, style), align="L", dry_run=True, output="LINES")
        return tuple(cast(list[str], lines))

    def _sanitize_text(self, text: str, style: str) -> str:
        """Collapse whitespace, and replace characters that the font lacks with code points, so none is dropped."""
        text, glyphs = " ".join(text.split()), self._get_font(style).cmap
        return "".join(character if ord(character) in glyphs else f"[U+{ord(character):04X}]" for character in text)

    def _get_font(self, style: str) -> TTFFont:
        return cast(TTFFont, self.fonts[_FONT_FAMILY + style])
