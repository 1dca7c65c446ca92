"""The text of the worklist's cells, board lists and bulk rescoring, shared by the view, commands and the PDF."""

from collections.abc import Iterable

from core.cases import Change, PostoperativeScoring, Setting
from core.cases.bulk.rescoring import RescoringPlan, RescoringSkipReason
from core.cases.worklist.entities import BoardList, SortColumn, WorklistRow
from core.sequential import PatientResult, get_class_label
from core.sequential.inference.result import to_sentence_case
from core.sequential.inference.summary import format_interval
from core.system.percentages import format_percentage

COLUMN_LABELS = {
    SortColumn.IDENTIFIER: "Identifier",
    SortColumn.SUBTYPE: "Subtype",
    SortColumn.REGIMEN: "Regimen",
    SortColumn.PROBABILITY: "Probability of pCR",
    SortColumn.STATE: "State",
    SortColumn.OUTCOME: "Outcome",
    SortColumn.UPDATED: "Last change",
}
_OUTDATED_LABELS = {
    Setting.MODEL: "model",
    Setting.EPSILON: "ε",
    Setting.TAU: "τ",
    Setting.SCORING_REVISION: "rules",
}
_SKIP_LABELS = {
    RescoringSkipReason.CURRENT: "Already current",
    RescoringSkipReason.SURGICAL_RESULT: "Kept as given, since the result of surgery is known",
    RescoringSkipReason.INCOMPATIBLE_MODEL: "Kept as given, since the new model cannot score their inputs",
}


def describe_probability_cell(
    result: PatientResult, postoperative_scoring: PostoperativeScoring | None = None
) -> tuple[str, str]:
    """Return the percentage, and its interval with any qualifier. Both are "" for a blocked result."""
    if not (stage := result.last_stage):
        return "", ""
    qualifiers = (
        format_interval(*stage.probability_interval) if stage.probability_interval else "",
        "" if stage.target == "pcr" else f"for {get_class_label(stage.target)}, not pCR",
        "with MRI" if result.stage3 else "" if result.stage2 else "before the biopsy",
        "provisional" if result.provisional else "",
        "scored after surgery" if postoperative_scoring else "",
    )
    return format_percentage(stage.probability), ", ".join(filter(None, qualifiers))


def list_row_notices(row: WorklistRow) -> list[str]:
    """Return the result's notices, after one that tells a result computed after surgery from the prediction."""
    if not (row.postoperative_scoring and row.result.last_stage):
        return list(row.result.notices)
    if (probability := row.postoperative_scoring.preoperative_probability) is None:
        notice = "Scored after surgery, with no prediction before it, so Monitoring leaves this case out."
    else:
        notice = (
            f"Scored again after surgery. Monitoring uses the earlier prediction, {format_percentage(probability)}."
        )
    return [notice, *row.result.notices]


def describe_outcome_cell(outcome: str | None, rcb_class: str | None) -> str:
    parts = (outcome and to_sentence_case(get_class_label(outcome)), rcb_class and f"RCB {rcb_class}")
    return ", ".join(filter(None, parts))


def describe_outdated_settings(changes: Iterable[Change]) -> str:
    """Return a label such as "Older model, ε", or "" if there are no changes."""
    labels = ", ".join(_OUTDATED_LABELS[Setting(change.name)] for change in changes)
    return labels and f"Older {labels}"


def format_board_title(board_list: BoardList) -> str:
    return f"{board_list.name}, {board_list.meeting_date}"


def describe_board_list(board_list: BoardList) -> str:
    return f"{format_board_title(board_list)} ({format_case_count(board_list.case_count)})"


def format_case_count(case_count: int) -> str:
    return "1 case" if case_count == 1 else f"{case_count:,} cases"


def describe_rescoring_plan(plan: RescoringPlan) -> list[str]:
    """Return a line for the updated cases, for each change of model and for each reason to skip a case."""
    counts = [
        ("To be scored again", len(plan.updates)),
        *(
            (f"Of these, changing model from {change.old_value} to {change.new_value}", count)
            for change, count in plan.model_change_counts.items()
        ),
        *((_SKIP_LABELS[reason], count) for reason, count in plan.skipped_counts.items()),
    ]
    return [f"{label}: {count:,}." for label, count in counts]
