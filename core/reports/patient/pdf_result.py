"""The PDF sections that show a result. Each function draws from `top` and returns the y below its section."""

from collections.abc import Mapping, Sequence

from core.reports import palette
from core.reports.patient.pdf_canvas import BACKGROUND_COLOUR, MUTED_COLOUR, TEXT_COLOUR, PdfCanvas
from core.reports.patient.pdf_course import draw_course
from core.reports.patient.pdf_layout import COLUMN_WIDTH, FULL_WIDTH, LEFT_X, RIGHT_X
from core.reports.patient.wording import describe_regimen_support
from core.reports.percent_rounding import round_to_percentages
from core.sequential import Explanation, PatientResult, RegimenEstimate, StageResult, get_class_label, to_sentence_case
from core.sequential.inference import summary

_MAX_CONTRIBUTIONS = 6
_ICONS_PER_ROW, _ICON_PITCH, _ICON_SIZE = 20, 2.45, 2.0
_PADDING = 2.5
_MAX_PARAGRAPH_HEIGHT = 32
_P_VALUE_NOTE = "An outcome is in the set when its p-value is above ε. A p-value measures fit; it is not a probability."


def draw_answer(canvas: PdfCanvas, result: PatientResult, extra_notices: Sequence[str], top: float) -> float:
    """Draw the probability, the remarks that qualify it, the statement and the notices in a shaded box."""
    statement = result.statement
    paragraphs = [
        (summary.describe_probability(result), 11.5 if result.stage3 else 14, True),
        (" ".join(summary.list_remarks(result)), 9, False),
        (statement.headline if result.last_stage else "", 10, True),
        (statement.detail, 9, False),
        (" ".join([*result.notices, *extra_notices]), 9, True),
    ]
    x, width = LEFT_X + 2 * _PADDING, FULL_WIDTH - 3 * _PADDING

    def draw_paragraphs() -> float:
        y = top + _PADDING
        for text, size, is_bold in paragraphs:
            if text:
                y = canvas.draw_text(text, x, y, width, _MAX_PARAGRAPH_HEIGHT, size=size, bold=is_bold) + 0.8
        return y + _PADDING - 0.8

    bottom = canvas.measure_drawing(draw_paragraphs)
    canvas.fill_rectangle(LEFT_X, top, FULL_WIDTH, bottom - top, BACKGROUND_COLOUR)
    canvas.fill_rectangle(LEFT_X, top, 1.2, bottom - top, MUTED_COLOUR)
    return draw_paragraphs()


def draw_stages(canvas: PdfCanvas, result: PatientResult, earlier_answer: str, top: float) -> float:
    bottom = top
    for x, title, stage in (
        (LEFT_X, "Stage 1: without the biopsy", result.stage1),
        (RIGHT_X, "Stage 2: with the biopsy", result.stage2),
    ):
        y = canvas.draw_heading(title, x, top, COLUMN_WIDTH)
        if stage is None:
            _draw_subtype_probabilities(canvas, result.probability_by_subtype, x, y)
            continue
        y = _draw_p_values(canvas, stage, result.epsilon, x, y - 1)
        if stage is result.stage1 and result.conclusion and result.referral:
            y = canvas.draw_text(f"Without the biopsy: {result.referral.headline}", x, y, COLUMN_WIDTH, 8, size=8)
        bottom = max(bottom, y)
    if result.stage3:
        title, scan_top = f"Stage 3: {summary.get_stage_title(result, 3).lower()}", bottom + 2
        y = canvas.draw_heading(title, LEFT_X, scan_top, COLUMN_WIDTH)
        y = _draw_p_values(canvas, result.stage3, result.epsilon, LEFT_X, y - 1)
        bottom = max(y, draw_course(canvas, result.stage3, RIGHT_X, scan_top))
    note = f"{_P_VALUE_NOTE} {result.statement.evidence} {earlier_answer}"
    return canvas.draw_text(note, LEFT_X, bottom + 1, FULL_WIDTH, 13, size=7, colour=MUTED_COLOUR)


def draw_regimen_estimates(canvas: PdfCanvas, estimates: Sequence[RegimenEstimate], top: float) -> float:
    y = canvas.draw_heading("Probability of pCR by regimen, in past cohorts", LEFT_X, top, FULL_WIDTH) - 0.5
    bar_x, bar_width = LEFT_X + 88, 28
    for estimate in estimates:
        label = f"{estimate.label} (planned)" if estimate.is_planned else estimate.label
        canvas.draw_text(label, LEFT_X, y, 87, 4, size=7.5, bold=estimate.is_planned)
        canvas.fill_rectangle(bar_x, y + 0.5, bar_width, 2.4, BACKGROUND_COLOUR)
        interval_width = bar_width * (estimate.high - estimate.low)
        canvas.fill_rectangle(bar_x + bar_width * estimate.low, y + 1.3, interval_width, 0.8, palette.GREY)
        canvas.fill_rectangle(bar_x + bar_width * estimate.probability - 0.4, y + 0.5, 0.8, 2.4, TEXT_COLOUR)
        interval = summary.format_interval(estimate.low, estimate.high)
        figures = f"{summary.format_percentage(estimate.probability)} ({interval})"
        canvas.draw_text(figures, bar_x + bar_width + 2, y, 28, 4, size=7.5)
        support = describe_regimen_support(estimate)
        canvas.draw_text(support, LEFT_X + FULL_WIDTH - 34, y, 34, 4, size=7, colour=MUTED_COLOUR, align_right=True)
        y += 4
    return canvas.draw_text(summary.REGIMEN_COMPARISON_NOTE, LEFT_X, y, FULL_WIDTH, 7, size=7, colour=MUTED_COLOUR)


def draw_icon_arrays(canvas: PdfCanvas, result: PatientResult, stage: StageResult, top: float) -> float:
    y = canvas.draw_heading("Of 100 patients", LEFT_X, top, COLUMN_WIDTH) - 0.5
    distributions = [("Like this one", stage.probabilities)]
    if base_rate := result.base_rate:
        title = f"Base rate: {base_rate.group} ({sum(base_rate.counts.values()):,} patients)"
        distributions.append((title, base_rate.proportions))
    for title, proportions in distributions:
        canvas.draw_text(title, LEFT_X, y, COLUMN_WIDTH, size=8)
        y = _draw_icon_array(canvas, round_to_percentages(proportions), LEFT_X, y + 4.2) + 1
    return y - 1


def draw_contributions(canvas: PdfCanvas, explanation: Explanation, top: float) -> float:
    title = f"Main drivers of {get_class_label(explanation.outcome)} at stage {explanation.stage}"
    y = canvas.draw_heading(title, RIGHT_X, top, COLUMN_WIDTH)
    contributions = explanation.contributions[:_MAX_CONTRIBUTIONS]
    max_magnitude = max((abs(contribution.amount) for contribution in contributions), default=0) or 1
    axis_x, row_height = RIGHT_X + 66, 5
    canvas.fill_rectangle(axis_x, y - 0.5, 0.2, row_height * len(contributions), MUTED_COLOUR)
    for contribution in contributions:
        length = 10 * contribution.amount / max_magnitude
        canvas.draw_text(str(contribution), RIGHT_X, y, 55, row_height, size=7.5)
        canvas.fill_rectangle(axis_x + min(0, length), y, abs(length), 3.2, palette.SKY if length > 0 else palette.GREY)
        canvas.draw_text(f"{contribution.amount:+z.2f}", RIGHT_X + 77, y, 9, size=7.5, align_right=True)
        y += row_height
    note = f"SHAP contributions in {explanation.unit}. They describe the model, not causes."
    return canvas.draw_text(note, RIGHT_X, y, COLUMN_WIDTH, 7, size=7, colour=MUTED_COLOUR)


def _draw_subtype_probabilities(canvas: PdfCanvas, probabilities: Mapping[str, float], x: float, y: float) -> None:
    introduction = "No pathology yet. If the biopsy shows:" if probabilities else "No pathology has been entered."
    y = canvas.draw_text(introduction, x, y, COLUMN_WIDTH, size=8, colour=MUTED_COLOUR) + 0.6
    for subtype, probability in probabilities.items():
        canvas.draw_text(to_sentence_case(subtype), x, y, 30, size=8)
        canvas.fill_rectangle(x + 32, y + 0.3, 42, 3, BACKGROUND_COLOUR)
        canvas.fill_rectangle(x + 32, y + 0.3, 42 * probability, 3, palette.BLUE)
        canvas.draw_text(summary.format_percentage(probability), x + 75, y, 11, size=8, align_right=True)
        y += 4.2


def _draw_p_values(canvas: PdfCanvas, stage: StageResult, epsilon: float, x: float, top: float) -> float:
    colours = palette.assign_class_colours(list(stage.p_values))
    percentages = round_to_percentages(stage.probabilities)
    bar_x, bar_width = x + 56, 18
    canvas.draw_text("Probability", x + 37, top, 16, size=7, colour=MUTED_COLOUR, align_right=True)
    canvas.draw_text("p-value", x + 75, top, 11, size=7, colour=MUTED_COLOUR, align_right=True)
    y = top + 4
    for outcome, p_value in stage.p_values.items():
        canvas.draw_text(to_sentence_case(get_class_label(outcome)), x, y, 44, size=8)
        canvas.draw_text(f"{percentages[outcome]}%", x + 44, y, 9, size=8, align_right=True)
        canvas.fill_rectangle(bar_x, y + 0.3, bar_width, 3, BACKGROUND_COLOUR)
        canvas.fill_rectangle(bar_x, y + 0.3, bar_width * p_value, 3, colours[outcome])
        canvas.draw_text(f"{p_value:.3f}", x + 75, y, 11, size=8, bold=outcome in stage.set, align_right=True)
        y += 4.2
    epsilon_x = bar_x + bar_width * epsilon
    canvas.fill_rectangle(epsilon_x, top + 3.4, 0.3, y - top - 3.8, TEXT_COLOUR)
    canvas.draw_text(f"ε = {epsilon:g}", epsilon_x - 1, top, 14, size=7, colour=MUTED_COLOUR)
    return canvas.draw_text(f"Prediction set: {stage.set_label}.", x, y, COLUMN_WIDTH, 8, size=8, bold=True)


def _draw_icon_array(canvas: PdfCanvas, percentages: Mapping[str, int], x: float, y: float) -> float:
    colours = palette.assign_class_colours(list(percentages))
    legend_x, first_icon_index = x + _ICONS_PER_ROW * _ICON_PITCH + 1.5, 0
    for class_index, (outcome, count) in enumerate(percentages.items()):
        canvas.set_fill_color(colours[outcome])
        for icon_index in range(first_icon_index, first_icon_index + count):
            row, column = divmod(icon_index, _ICONS_PER_ROW)
            _draw_icon(canvas, class_index, x + _ICON_PITCH * column, y + _ICON_PITCH * row)
        first_icon_index += count
        legend_y = y + 3.6 * class_index
        _draw_icon(canvas, class_index, legend_x, legend_y + 0.4)
        canvas.draw_text(f"{count} {get_class_label(outcome)}", legend_x + 3, legend_y, 39, 3.6, size=7)
    return y + max(100 / _ICONS_PER_ROW * _ICON_PITCH, 3.6 * len(percentages))


def _draw_icon(canvas: PdfCanvas, class_index: int, x: float, y: float) -> None:
    """Draw a disc, a square or a triangle in the fill colour, so that classes also differ in monochrome print."""
    if class_index == 0:
        canvas.ellipse(x, y, _ICON_SIZE, _ICON_SIZE, style="F")
    elif class_index == 2:
        canvas.polygon([(x, y + _ICON_SIZE), (x + _ICON_SIZE, y + _ICON_SIZE), (x + _ICON_SIZE / 2, y)], style="F")
    else:
        canvas.rect(x + 0.1, y + 0.1, _ICON_SIZE - 0.2, _ICON_SIZE - 0.2, style="F")
