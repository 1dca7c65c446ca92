"""The options that every command shares for reading users' tables, and the commands that manage profiles."""

import json
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal, Protocol

import typer

from core.cli.options import DataDirectoryOption
from core.cli.shared_options import share_options

if TYPE_CHECKING:
    from core.application.context import Context
    from core.application.tables import ReadOptions
    from core.clinical.patient_table import PatientTable

type OptionResolver = Callable[[Path, Context], ReadOptions]

profiles_app = typer.Typer(help="Saved answers about a site's tables. --profile creates one.", no_args_is_help=True)


class TableReader(Protocol):
    def __call__(self, path: Path, context: Context | None = None, other_paths: Sequence[Path] = ()) -> PatientTable:
        """`context` locates the profiles, by default in the default data directory. `other_paths` are joined."""


def _declare_option(flag: str, help_text: str, metavar: str | None = None) -> Any:
    return typer.Option(flag, help=help_text, metavar=metavar, rich_help_panel="Reading the table", show_default=False)


_SheetOption = Annotated[list[str] | None, _declare_option("--sheet", "The sheet to read. Repeat it to join sheets.")]
_ColumnOption = Annotated[
    list[str] | None,
    _declare_option("--column", "What a column holds, such as Alter=age or Notes=ignore.", "HEADING=FIELD"),
]
_ValueOption = Annotated[
    list[str] | None,
    _declare_option("--value", "What a value means, such as ER:2=negative. May be repeated.", "COLUMN:RAW=MEANING"),
]
_MissingOption = Annotated[
    list[str] | None,
    _declare_option("--missing", "A code that means unknown, such as 999. May be repeated.", "CODE"),
]
_EncodingOption = Annotated[
    str | None,
    _declare_option("--encoding", "The encoding of a text file that is not Unicode, such as cp1252.", "NAME"),
]
_ProfileOption = Annotated[
    str | None,
    _declare_option("--profile", "Apply this saved profile, and save the other reading options in it.", "NAME"),
]


def _build_table_reader(
    join: Annotated[
        list[Path] | None, _declare_option("--join", "Another table, joined by identifier. May be repeated.")
    ] = None,
    sheet: _SheetOption = None,
    column: _ColumnOption = None,
    value: _ValueOption = None,
    missing: _MissingOption = None,
    encoding: _EncodingOption = None,
    profile_name: _ProfileOption = None,
    no_profile: Annotated[
        bool, _declare_option("--no-profile", "Ignore a profile that has the same headings.")
    ] = False,
    show_reading: Annotated[
        bool, _declare_option("--show-reading", "List each clinical column's values and their meanings.")
    ] = False,
    her2_numbers: Annotated[
        Literal["score", "status", "codes"] | None,
        _declare_option("--her2-numbers", "Whether a bare 1 for HER2 is IHC 1+ or positive."),
    ] = None,
    receptor_numbers: Annotated[
        Literal["percent", "fraction", "mixed", "allred", "status", "codes"] | None,
        _declare_option("--receptor-numbers", "What numbers for ER and PR mean."),
    ] = None,
    size_unit: Annotated[
        Literal["mm", "cm"] | None, _declare_option("--size-unit", "The unit of typed tumour sizes.")
    ] = None,
    decimal: Annotated[Literal["point", "comma"] | None, _declare_option("--decimal", "The decimal mark.")] = None,
    drug_columns: Annotated[
        Literal["add", "ignore"] | None,
        _declare_option("--drug-columns", "Whether columns such as Trastuzumab are added to the regimen."),
    ] = None,
    outcome_order: Annotated[
        str, _declare_option("--outcome-order", "Outcome values from best response to worst, such as 1,0.")
    ] = "",
    id_prefix: Annotated[str, _declare_option("--id-prefix", "Drop this from the start of identifiers.")] = "",
) -> TableReader:
    """Return a function that reads a command's table with these options, and prints notes to standard error."""

    def read_table(path: Path, context: Context | None = None, other_paths: Sequence[Path] = ()) -> PatientTable:
        from core.application import tables
        from core.application.context import create_context

        context = context or create_context(read_only=True)
        sources = [path, *other_paths, *(join or ())]
        options = tables.ReadOptions(
            sheet=tuple(sheet or ()),
            column=tuple(map(tables.parse_column_mapping, column or ())),
            value=tuple(map(tables.parse_value_mapping, value or ())),
            missing=tuple(missing or ()),
            encoding=encoding,
            her2_numbers=her2_numbers,
            receptor_numbers=receptor_numbers,
            size_unit=size_unit,
            decimal=decimal,
            drug_columns=drug_columns,
            outcome_order=outcome_order,
            id_prefix=id_prefix,
        )
        is_saving = profile_name is not None and options != tables.ReadOptions()
        is_new = is_saving and not tables.has_profile(context, str(profile_name))
        table = tables.read_tables(
            context,
            sources,
            options,
            profile_name=None if is_new else profile_name,
            match_profiles=not (no_profile or is_new),
        )
        notes = list(table.notes)
        if profile_name and is_saving:
            tables.save_profile(context, profile_name, sources, options)
            notes.append(f"These options are saved in the profile {profile_name}.")
        for note in notes:
            typer.echo(f"Note: {note}", err=True)
        if show_reading:
            _print_readings(table)
        return table

    return read_table


def _build_option_resolver(
    sheet: _SheetOption = None,
    column: _ColumnOption = None,
    value: _ValueOption = None,
    missing: _MissingOption = None,
    encoding: _EncodingOption = None,
    profile_name: _ProfileOption = None,
) -> OptionResolver:
    """The options that apply to a table of labels, which has no clinical columns."""

    def resolve_options(path: Path, context: Context) -> ReadOptions:
        from core.application import tables

        options = tables.ReadOptions(
            sheet=tuple(sheet or ()),
            column=tuple(map(tables.parse_column_mapping, column or ())),
            value=tuple(map(tables.parse_value_mapping, value or ())),
            missing=tuple(missing or ()),
            encoding=encoding,
        )
        return tables.save_profile(context, profile_name, [path], options).options if profile_name else options

    return resolve_options


def _print_readings(table: PatientTable) -> None:
    for reading in table.readings:
        typer.echo(f"{reading.header} is read as {reading.role}:", err=True)
        for value in reading.values:
            typer.echo(f'{value.row_count:>8,}  "{value.raw}" → {value.meaning}', err=True)


@profiles_app.command("list")
def list_profiles(data_directory: DataDirectoryOption = None) -> None:
    """Print each profile's name and options."""
    from core.application import tables
    from core.application.context import create_context

    for profile in tables.list_profiles(create_context(data_directory, read_only=True)):
        options = {name: value for name, value in vars(profile.options).items() if value}
        typer.echo(f"{profile.name}: {json.dumps(options, ensure_ascii=False)}")


@profiles_app.command("delete")
def delete_profile(
    name: Annotated[str, typer.Argument(metavar="NAME")], data_directory: DataDirectoryOption = None
) -> None:
    """Delete a profile."""
    from core.application import tables
    from core.application.context import create_context

    tables.delete_profile(create_context(data_directory, read_only=True), name)
    typer.echo(f"Deleted the profile {name}.")


add_reading_options = share_options("read", _build_table_reader)
"""Gives a command the reading options in place of its keyword parameter `read: TableReader`."""
add_label_table_options = share_options("resolve_options", _build_option_resolver)
"""The same for a slide label table, in place of `resolve_options: OptionResolver`."""
