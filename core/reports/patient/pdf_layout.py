"""The coordinates that all sections of the PDF report share, in millimetres."""

LEFT_X, RIGHT_X = 15, 109
FULL_WIDTH, COLUMN_WIDTH = 180, 86
BODY_TOP_Y, FOOTER_Y = 38, 286
SECTION_GAP = 3.5
