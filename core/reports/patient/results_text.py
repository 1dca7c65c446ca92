"""Results for a terminal: the default table of `predict`, and the summary that follows any format."""

from collections import Counter
from collections.abc import Iterable, Sequence
from functools import cache
from itertools import chain

from core.clinical import RESEARCH_USE
from core.sequential.inference.result import PatientResult, StageResult, get_class_label, get_stage3_classes
from core.sequential.inference.summary import describe_unused_inputs, format_interval
from core.system.percentages import format_percentage

_MAX_LISTED_PROBLEMS = 20
_EMPTY_CELL = "-"


def format_results_text(results: Sequence[PatientResult], classes: Sequence[str]) -> str:
    """Pad columns with spaces. A rich table takes seconds for thousands of rows."""
    stages = [result.last_stage for result in results]
    intervals = [stage.probability_interval if stage else None for stage in stages]
    _, merged_class = get_stage3_classes(classes)
    format_p_value = cache("{:.3f}".format)
    columns: dict[str, Iterable[str | None]] = {
        "patient_id": (name if name.isprintable() else repr(name) for name in (item.patient_id for item in results)),
        f"probability of {get_class_label(classes[0])}": (
            format_percentage(stage.probability) if stage else None for stage in stages
        ),
        "95% interval": (format_interval(*interval) if interval else None for interval in intervals),
        "status": map(_get_status_label, results),
        **{
            f"p-value {name}": [
                # Stage 3 has one p-value for all classes but the first.
                format_p_value(stage.p_values[name if name in stage.p_values else merged_class]) if stage else None
                for stage in stages
            ]
            for name in classes
        },
        "stage 1 set": (_format_set(result.stage1) for result in results),
        "stage 2 set": (_format_set(result.stage2) for result in results),
    }
    if any(result.stage3 for result in results):
        columns["stage 3 set"] = (_format_set(result.stage3) for result in results)
        columns["scan"] = (result.stage3.visit if result.stage3 else None for result in results)
    columns["unknown"] = (",".join(stage.unknown) if stage else None for stage in stages)
    if any(result.problems for result in results):
        columns["problem"] = (result.problems[0] if result.problems else None for result in results)
    cells = [[header, *(cell or _EMPTY_CELL for cell in column)] for header, column in columns.items()]
    row_format = "".join(f"%-{max(map(len, column))}s  " for column in cells[:-1]) + "%s\n"
    return "".join(map(row_format.__mod__, zip(*cells, strict=True)))


def format_results_summary(results: Sequence[PatientResult]) -> str:
    """Return the first problems, each distinct note, the basis of the model and the count of each status."""
    problems = list(dict.fromkeys(problem for result in results for problem in result.problems))
    note_counts = Counter(notice for result in results for notice in result.notices)
    if assumed_count := sum(result.regimen.is_assumed for result in results if result.regimen):
        note = "No regimen was given, so standard chemotherapy is assumed, with anti-HER2 therapy if HER2-positive."
        note_counts[note] = assumed_count
    ignored = dict.fromkeys(chain.from_iterable(dict.fromkeys(result.ignored_fields for result in results)))
    status_counts = Counter(map(_get_status_label, results))
    lines = [
        *(f"Blocked: {problem}" for problem in problems[:_MAX_LISTED_PROBLEMS]),
        *(f"Note ({count} of {len(results)} patients): {note}" for note, count in note_counts.items()),
        describe_unused_inputs(ignored),
        *{result.model_basis for result in results},
        *dict.fromkeys(result.stage3.basis for result in results if result.stage3),
        ", ".join(f"{count} {status}" for status, count in status_counts.items()) + f". {RESEARCH_USE}",
    ]
    return "\n".join(filter(None, lines))


def _get_status_label(result: PatientResult) -> str:
    return "provisional" if result.provisional else result.status


def _format_set(stage: StageResult | None) -> str | None:
    return "{" + ", ".join(stage.set) + "}" if stage else None
