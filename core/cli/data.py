"""`neoresponse backup`, `restore` and `data ...`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from core.application.context import create_context, open_existing_context
from core.cli.cases.output import print_status
from core.cli.options import DataDirectoryOption
from core.system.errors import InputError
from core.system.messages import format_columns, format_list, format_size

if TYPE_CHECKING:
    from core.application.data.inventory import StoredItem

data_app = typer.Typer(help="List or delete what is stored about patients.", no_args_is_help=True)

ArchiveArgument = Annotated[Path, typer.Argument(metavar="ARCHIVE", dir_okay=False)]
PatientArgument = Annotated[str | None, typer.Argument(metavar="[PATIENT_ID]", show_default=False)]


def write_backup(archive_path: ArchiveArgument, data_directory: DataDirectoryOption = None) -> None:
    """Write the whole data directory to a new ZIP file, and verify it. It is safe while the server runs."""
    from core.application.data.backup import back_up_data
    from core.application.jobs import show_terminal_progress

    context = open_existing_context(data_directory, read_only=True)
    with show_terminal_progress("Backup") as progress:
        result = back_up_data(context, archive_path, progress)
    if result.skipped_paths:
        skipped_paths = format_list(list(map(str, result.skipped_paths)))
        print_status(f"Left out, as links, special files or earlier backups: {skipped_paths}")
    if not result.case_count:
        print_status(f"Note: {context.data_directory} holds no cases. Is --data-dir right?")
    print_status(
        f"Wrote and verified {archive_path}. Cases: {result.case_count:,}. "
        f"Files: {result.file_count:,} ({format_size(result.size)})."
    )


def restore_backup(
    archive_path: ArchiveArgument,
    allow_replace: Annotated[
        bool, typer.Option("--replace", help="Replace existing cases and files. A copy of them is kept.")
    ] = False,
    data_directory: DataDirectoryOption = None,
) -> None:
    """Restore the data directory from a backup. It is safe while the server runs, and keeps every audit event."""
    from core.application.data.restore import restore_data
    from core.application.jobs import show_terminal_progress

    with show_terminal_progress("Restore") as progress:
        result = restore_data(
            create_context(data_directory), archive_path, allow_replace=allow_replace, progress=progress
        )
    if result.corrupt_path:
        print_status(f"The damaged case store is kept as {result.corrupt_path}. It may hold later changes.")
    if result.replaced_directory:
        print_status(f"What was replaced is kept in {result.replaced_directory}. It may hold later changes.")
    if result.previously_deleted_ids:
        print_status(f"Deleted after this backup, and now restored: {', '.join(result.previously_deleted_ids)}.")
    print_status(
        f"Restored and verified the backup of {result.created_at.astimezone():%Y-%m-%d %H:%M}. "
        f"Cases: {result.case_count:,}. Files: {result.file_count:,}."
    )


@data_app.command("list")
def print_stored_items(patient_id: PatientArgument = None, data_directory: DataDirectoryOption = None) -> None:
    """List everything about one patient or, without PATIENT_ID, every stored slide, study, upload and training job."""
    from core.application.data.inventory import list_patient_items, list_stored_items

    context = open_existing_context(data_directory)
    _print_items(list_patient_items(context, patient_id) if patient_id else list_stored_items(context))


@data_app.command("delete")
def confirm_and_delete_data(
    patient_id: PatientArgument = None,
    paths: Annotated[
        list[str] | None, typer.Option("--path", help="Delete this path of `data list` instead. Repeatable.")
    ] = None,
    skip_confirmation: Annotated[bool, typer.Option("--yes", help="Do not ask.")] = False,
    data_directory: DataDirectoryOption = None,
) -> None:
    """Erase a patient's cases, slides, MRI studies and copies in training jobs, or single stored items."""
    from core.application.data.deletion import delete_patient_data, delete_stored_items
    from core.application.data.inventory import Disposition, list_patient_items, list_stored_items
    from core.application.data.wording import RETENTION_NOTICE

    if bool(patient_id) == bool(paths):
        raise InputError("Give either PATIENT_ID or --path.")
    context = open_existing_context(data_directory)
    if patient_id:
        _print_items(items := list_patient_items(context, patient_id))
        if not any(item.disposition is Disposition.DELETED for item in items):
            raise InputError(f"There is nothing to delete for {patient_id}. An identifier must match exactly.")
    else:
        _print_items([item for item in list_stored_items(context) if item.path in (paths or [])])
    if not skip_confirmation:
        typer.confirm("Erase these for good?", abort=True, err=True)
    if patient_id:
        delete_patient_data(context, patient_id)
    else:
        delete_stored_items(context, paths or [])
    print_status(f"Deleted. {RETENTION_NOTICE}")


def _print_items(items: list[StoredItem]) -> None:
    from core.application.data.wording import format_item_row

    if rows := list(map(format_item_row, items)):
        typer.echo(format_columns([list(rows[0]), *(list(row.values()) for row in rows)]))
    else:
        print_status("Nothing was found.")
