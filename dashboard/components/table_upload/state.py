"""An uploader's files and answers, and the table that they give."""

import hashlib
import secrets
from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from functools import reduce

from core.application.context import Context
from core.application.tables import (
    IGNORE,
    AmbiguousInputError,
    ReadOptions,
    get_profile,
    has_profile,
    read_headers,
    read_tables,
    save_profile,
)
from core.clinical.patient_table import PatientTable
from core.system.errors import InputError

type NamedFile = tuple[bytes, str]


@dataclass(frozen=True)
class Upload:
    table: PatientTable
    name: str
    digest: str
    """Changes with any byte of the files and with any answer. Use it in the key of whatever depends on the table."""
    row_source_name: str
    row_source_digest: str
    """The name and digest of the file and sheet that `table.row_numbers` refer to."""
    revision: str
    """Unlike `digest`, it does not recur after an answer is undone."""


@dataclass(frozen=True)
class Answers:
    options: ReadOptions = field(default_factory=ReadOptions)
    profile_name: str | None = None
    match_profiles: bool = True


@dataclass
class UploadState:
    """Streamlit empties an uploader when its page is left, so the files are kept here."""

    files: tuple[NamedFile, ...] = ()
    answers: Answers = field(default_factory=Answers)
    history: list[Answers] = field(default_factory=list)
    result: Upload | InputError | None = None
    """None until the files are read with the current answers."""
    revision: str = field(default_factory=lambda: secrets.token_hex(4))
    """Prefixes the keys of the widgets that must be reset with each reading."""
    is_expanded: bool = False
    pending_mapping: tuple[str, str] | None = None
    """A (header, role) pair that awaits confirmation, because another column holds the role."""

    @property
    def options(self) -> ReadOptions:
        return self.answers.options

    @property
    def table(self) -> PatientTable | None:
        return self.result.table if isinstance(self.result, Upload) else None

    def read_files(self, context: Context) -> Upload | InputError:
        if self.result is None:
            self.result = self._read_with(context, self.answers)
        return self.result

    def list_headers(self) -> list[str]:
        if (table := self.table) is not None:
            return list(dict.fromkeys([*table.roles, *table.unused, *table.features.columns]))
        return list(dict.fromkeys(filter(None, (header for row in self._read_header_rows() for header in row))))

    def add_files(self, files: Iterable[NamedFile]) -> None:
        """A file under an earlier one's name is its correction. Any other is joined with the earlier ones."""
        self._set_files(tuple({name: (content, name) for content, name in (*self.files, *files)}.values()))

    def remove_files(self, *names: str) -> None:
        self._set_files(tuple(file for file in self.files if file[1] not in names))

    def apply_answers(self, context: Context, answers: Answers, *, reject_failure: bool = False) -> None:
        """If the files are unreadable with `answers`, and were readable or `reject_failure` is set, raises the
        InputError and changes nothing. A further question is not a failure."""
        result = self._read_with(context, answers)
        is_rejectable = reject_failure or self.table is not None
        if is_rejectable and isinstance(result, InputError) and not isinstance(result, AmbiguousInputError):
            raise result
        self.history.append(self.answers)
        self._set_answers(answers)
        self.result = result

    def apply_options(self, context: Context, options: ReadOptions, *, reject_failure: bool = False) -> None:
        self.apply_answers(context, replace(self.answers, options=options), reject_failure=reject_failure)

    def undo_answer(self) -> None:
        self._set_answers(self.history.pop())

    def reset_answers(self) -> None:
        self.history.clear()
        self._set_answers(Answers())

    def find_role_holder(self, header: str, role: str) -> str | None:
        """The column other than `header` that holds `role` now. Each joined table has an identifier of its own."""
        if role == IGNORE or (role == "patient_id" and (len(self.files) > 1 or len(self.options.sheet) > 1)):
            return None
        roles = dict(self.options.column) if (table := self.table) is None else table.roles
        return next((other for other, held_role in roles.items() if held_role == role and other != header), None)

    def map_column(self, context: Context, header: str, role: str) -> None:
        """The column that held `role` is ignored from now on, and both lose the meanings given for their values."""
        holder = self.find_role_holder(header, role)
        meanings = tuple(mapping for mapping in self.options.value if mapping[0] not in (header, holder))
        options = replace(self.options, value=meanings).with_column(header, role)
        self.apply_options(context, options.with_column(holder, IGNORE) if holder else options)

    def save_profile(self, context: Context, name: str) -> None:
        """Save the answers, with those of the applied profiles, and read the files through the new profile."""
        applied_names = () if (table := self.table) is None else table.profile_names
        if name.casefold() not in map(str.casefold, applied_names) and has_profile(context, name):
            raise InputError(f"Another profile is called {name}. Choose a different name.")
        profiles = (get_profile(context, applied_name).options for applied_name in applied_names)
        save_profile(context, name, self.files, reduce(ReadOptions.with_defaults, profiles, self.options))
        self.reset_answers()

    def _set_answers(self, answers: Answers) -> None:
        self.answers, self.result, self.pending_mapping, self.revision = answers, None, None, secrets.token_hex(4)

    def _set_files(self, files: tuple[NamedFile, ...]) -> None:
        """Mappings are kept if the earlier headers all recur. Units, scales and the encoding are asked again, since
        they are what a correction changes."""
        has_answers = self.options != ReadOptions()
        earlier_headers = set(map(frozenset, self._read_header_rows())) if has_answers else set()
        self.files = files
        options = ReadOptions()
        if earlier_headers and earlier_headers <= set(map(frozenset, self._read_header_rows())):
            earlier = self.options
            options = ReadOptions(
                sheet=earlier.sheet,
                column=earlier.column,
                value=earlier.value,
                missing=earlier.missing,
                id_prefix=earlier.id_prefix,
            )
        self.history = [] if options == ReadOptions() else [Answers()]
        self.is_expanded = False
        self._set_answers(Answers(options))

    def _read_header_rows(self) -> list[list[str]]:
        try:
            return read_headers(self.files, self.options)
        except InputError:
            return []

    def _read_with(self, context: Context, answers: Answers) -> Upload | InputError:
        try:
            table = read_tables(
                context,
                self.files,
                answers.options,
                profile_name=answers.profile_name,
                match_profiles=answers.match_profiles,
            )
            profile_options = [get_profile(context, name).options for name in table.profile_names]
        except InputError as error:
            return error.with_traceback(None)
        file_digests = [hashlib.sha256(content).hexdigest() for content, _ in self.files]
        first_sheet = reduce(ReadOptions.with_defaults, profile_options, answers.options).sheet[:1]
        return Upload(
            table,
            name=" + ".join(name for _, name in self.files),
            digest=_compute_digest(file_digests, answers.options, profile_options),
            row_source_name=self.files[0][1],
            row_source_digest=_compute_digest(file_digests[0], first_sheet),
            revision=secrets.token_hex(4),
        )


def _compute_digest(*parts: object) -> str:
    return hashlib.sha256(repr(parts).encode()).hexdigest()
