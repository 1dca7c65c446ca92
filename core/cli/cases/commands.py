"""The commands that import, list, print, rescore and delete cases."""

import sys
from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from core.application.context import create_context
from core.cli.cases.board_lists import board_app
from core.cli.cases.output import print_line, print_status
from core.cli.cases.selection import (
    DescendingOption,
    PatientIdsArgument,
    SelectionResolver,
    SortOption,
    add_selection_options,
    build_order,
)
from core.cli.options import DataDirectoryOption
from core.cli.reading_options import TableReader, add_reading_options
from core.system.errors import InputError
from core.system.files import write_file_atomically

if TYPE_CHECKING:
    from core.application.cases import ImportPlan

_MAX_LISTED_IDENTIFIERS = 20
_MODEL_CHANGE_MESSAGE = (
    "Cases that would change model were not changed. To agree, add --change-model. "
    "Their earlier results stay in the history."
)

cases = typer.Typer(help="Saved cases: the worklist, reports and backups.", no_args_is_help=True)
cases.add_typer(board_app, name="board")

BackupArgument = Annotated[Path, typer.Argument(metavar="FILE")]


@cases.command("import")
@add_reading_options
def import_cases(
    table_path: Annotated[Path, typer.Argument(metavar="TABLE")],
    model_name: Annotated[
        str | None, typer.Option("--model", help="A model's name or directory, for new cases.")
    ] = None,
    allow_model_change: Annotated[
        bool, typer.Option("--change-model", help="Let saved cases change model, to --model if that is given.")
    ] = False,
    reason: Annotated[str, typer.Option("--reason", help="Replace saved values that differ, for this reason.")] = "",
    existing_only: Annotated[
        bool | None,
        typer.Option("--existing-only/--allow-new", help="By default, later results alone make no new cases."),
    ] = None,
    data_directory: DataDirectoryOption = None,
    *,
    read: TableReader,
) -> None:
    """Add patients, or later pathology results. Importing a table twice adds nothing."""
    from core.application.cases import apply_import, plan_import
    from core.application.jobs import show_terminal_progress
    from core.reports.worklist.import_wording import summarize_plan

    context = create_context(data_directory)
    table = read(table_path, context)
    plan = plan_import(
        context, table, existing_only=existing_only, model_name=model_name, reassign_model=allow_model_change
    )
    reason, allow_model_change = _review_plan(plan, reason, allow_model_change)
    with show_terminal_progress("Saving") as progress:
        result = apply_import(context, plan, reason=reason, allow_model_change=allow_model_change, progress=progress)
    typer.echo(f"In the table: {summarize_plan(plan)}. Saved: {result.saved_count:,}.")
    if model_name and not allow_model_change and (plan.updates or plan.unchanged_count):
        print_status("Note: --model applies to new cases. To move saved ones to it, add --change-model.")
    errors = []
    if result.withheld_correction_count:
        errors.append("Cases whose values differ were not changed. To replace them, add --reason TEXT.")
    if result.withheld_model_change_count:
        errors.append(_MODEL_CHANGE_MESSAGE)
    if errors:
        raise InputError(" ".join(errors))


@cases.command("list")
@add_selection_options
def print_worklist(
    sort_column: SortOption = None,
    is_descending: DescendingOption = False,
    data_directory: DataDirectoryOption = None,
    *,
    select: SelectionResolver,
) -> None:
    """The worklist, most recently changed first."""
    from core.application.cases import find_outdated_configs, format_local_time, list_cases
    from core.reports.patient.wording import STATE_LABELS, describe_answer
    from core.reports.worklist.wording import describe_outcome_cell, describe_outdated_settings, list_row_notices

    context = create_context(data_directory)
    rows = list_cases(context, select(context).case_filter, build_order(sort_column, is_descending))
    width, outdated_configs = max((len(row.patient_id) for row in rows), default=0), find_outdated_configs(context)
    for row in rows:
        columns = f"{row.patient_id:{width}}  {STATE_LABELS[row.state]:15}  {format_local_time(row.updated_at)} "
        outcome = describe_outcome_cell(row.outcome, row.rcb_class)
        outdated = describe_outdated_settings(outdated_configs.get(row.scoring_config, ()))
        remarks = (outcome and f"Outcome: {outcome}.", outdated and f"{outdated}.")
        print_line(" ".join([columns, describe_answer(row.result), *list_row_notices(row), *filter(None, remarks)]))
    print_status(f"Cases: {len(rows):,}.")


@cases.command("report")
@add_selection_options
def write_report(
    output_path: Annotated[Path, typer.Option("--out", help="A .pdf file, or .json for FHIR R4.")],
    patient_ids: PatientIdsArgument = None,
    sort_column: SortOption = None,
    is_descending: DescendingOption = False,
    data_directory: DataDirectoryOption = None,
    *,
    select: SelectionResolver,
) -> None:
    """One page, or one FHIR RiskAssessment, for each patient. A board list's PDF starts with a summary."""
    from core.application.cases import ReportFormat, export_report, get_report_cases
    from core.reports.worklist.wording import format_board_title

    report_format, context = _parse_output_format(output_path, ReportFormat), create_context(data_directory)
    (case_filter, board_list), order = select(context), build_order(sort_column, is_descending)
    selected_cases = get_report_cases(context, case_filter, order, patient_ids=patient_ids or ())
    summary_title = format_board_title(board_list) if board_list and not patient_ids else ""
    _write_output(output_path, export_report(context, selected_cases, report_format, summary_title=summary_title))


@cases.command("export")
@add_selection_options
def write_spreadsheet(
    output_path: Annotated[Path, typer.Option("--out", help="A .csv or .xlsx file.")],
    data_directory: DataDirectoryOption = None,
    *,
    select: SelectionResolver,
) -> None:
    """The worklist with inputs and results, as a spreadsheet."""
    from core.application.cases import SpreadsheetFormat, export_worklist

    spreadsheet_format, context = _parse_output_format(output_path, SpreadsheetFormat), create_context(data_directory)
    _write_output(output_path, export_worklist(context, spreadsheet_format, select(context).case_filter))


@cases.command("rescore")
@add_selection_options
def rescore_cases(
    patient_ids: PatientIdsArgument = None,
    model_name: Annotated[
        str | None, typer.Option("--model", help="A model's name or directory. By default, each case's own.")
    ] = None,
    allow_model_change: Annotated[bool, typer.Option("--change-model", help="Let cases change model.")] = False,
    data_directory: DataDirectoryOption = None,
    *,
    select: SelectionResolver,
) -> None:
    """Score cases again with the current model and settings. A case with a surgical result keeps its prediction."""
    from core.application.cases import CaseFilter, apply_rescoring, plan_rescoring
    from core.application.jobs import show_terminal_progress
    from core.reports.worklist.wording import describe_rescoring_plan

    context = create_context(data_directory)
    case_filter = CaseFilter(patient_ids=patient_ids) if patient_ids else select(context).case_filter
    plan = plan_rescoring(context, case_filter, model_name=model_name)
    for line in describe_rescoring_plan(plan):
        print_status(line)
    if plan.unknown_ids:
        raise InputError(f"There is no case with the identifier {plan.unknown_ids[0]}. Nothing was saved.")
    if plan.model_change_counts and not allow_model_change:
        allow_model_change = _confirm_model_change()
    with show_terminal_progress("Scoring") as progress:
        saved_count = apply_rescoring(context, plan, allow_model_change=allow_model_change, progress=progress)
    print_line(f"Scored again: {saved_count:,}.")
    if saved_count < len(plan.updates):
        raise InputError(_MODEL_CHANGE_MESSAGE)


@cases.command("backup")
def write_backup(backup_path: BackupArgument, data_directory: DataDirectoryOption = None) -> None:
    """Copy the case store to a new file. It is safe while the server runs."""
    from core.application.cases import back_up_cases

    context = create_context(data_directory)
    if not back_up_cases(context, backup_path):
        print_status(f"Note: {context.data_directory} holds no cases. Is --data-dir right?")
    print_status(f"Wrote {backup_path}.")


@cases.command("restore")
def restore_backup(backup_path: BackupArgument, data_directory: DataDirectoryOption = None) -> None:
    """Fill an empty or damaged case store from a backup."""
    from core.application.cases import restore_cases

    result = restore_cases(create_context(data_directory), backup_path)
    if result.corrupt_path:
        print_status(f"The damaged case store is kept as {result.corrupt_path}. It may hold later changes.")
    print_status(f"Cases restored: {result.case_count:,}.")


@cases.command("delete")
def confirm_and_delete_case(
    patient_id: Annotated[str, typer.Argument(metavar="PATIENT_ID")],
    skip_confirmation: Annotated[bool, typer.Option("--yes", help="Do not ask.")] = False,
    data_directory: DataDirectoryOption = None,
) -> None:
    """Erase a case with its history, slide uploads, cached features and MRI studies."""
    from core.application.cases import delete_case, get_case

    context = create_context(data_directory)
    if not skip_confirmation:
        typer.confirm(f"Erase {get_case(context, patient_id).patient_id} for good?", abort=True, err=True)
    delete_case(context, patient_id)
    print_status("Deleted. Earlier backups still hold it.")


def _review_plan(plan: ImportPlan, reason: str, allow_model_change: bool) -> tuple[str, bool]:
    """Print the rows that need attention. In a terminal, prompt for a missing `reason` or `allow_model_change`."""
    from core.reports.patient.wording import describe_change, describe_changes
    from core.reports.worklist.import_wording import describe_skipped_row

    if new_ids := [row.patient_id for row in plan.new_rows]:
        omitted_count = len(new_ids) - _MAX_LISTED_IDENTIFIERS
        suffix = f" and {omitted_count:,} more" if omitted_count > 0 else ""
        print_status(f"New: {', '.join(new_ids[:_MAX_LISTED_IDENTIFIERS])}{suffix}")
    for skipped_row in plan.rejected_rows:
        print_status(f"Left out: {describe_skipped_row(skipped_row)}")
    for row in plan.blocked_rows:
        print_status(f"Blocked: {row.patient_id}: {' '.join(row.problems)}")
    for row in plan.corrections:
        print_status(f"Differs: {row.patient_id}: {describe_changes(row.changes)}")
    if plan.corrections and not reason and sys.stdin.isatty():
        reason = typer.prompt("Reason to replace the saved values (blank keeps them)", default="", err=True)
    for row in plan.updates:
        if row.model_change:
            print_status(f"Changes model: {row.patient_id}: {describe_change(row.model_change)}")
    if plan.model_changes and not allow_model_change:
        allow_model_change = _confirm_model_change()
    return reason, allow_model_change


def _confirm_model_change() -> bool:
    return sys.stdin.isatty() and typer.confirm("Score these cases with another model?", err=True)


def _parse_output_format[Format: StrEnum](output_path: Path, formats: type[Format]) -> Format:
    suffix = output_path.suffix.lower()
    if suffix not in formats:
        raise InputError(f"--out must end in {' or '.join(formats)}.")
    return formats(suffix)


def _write_output(output_path: Path, content: bytes) -> None:
    write_file_atomically(output_path, content)
    print_status(f"Wrote {output_path}.")
