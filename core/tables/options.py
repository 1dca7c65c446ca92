"""What a file cannot say for itself: the user's answers, and the questions that ask for them."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, fields, replace
from typing import Any, Literal

from core.clinical.feature_blocks import FEATURE, normalize_feature_name
from core.system.errors import InputError

Her2Numbers = Literal["score", "status", "codes"]
ReceptorNumbers = Literal["percent", "fraction", "mixed", "allred", "status", "codes"]
SizeUnit = Literal["mm", "cm"]
DecimalMark = Literal["point", "comma"]
DrugColumns = Literal["add", "ignore"]

IGNORE = "ignore"
_FREE_TEXT_OPTIONS = ("sheet", "column", "value", "outcome_order")
_REPEATABLE_ROLES = (IGNORE, FEATURE, "patient_id")


@dataclass(frozen=True, kw_only=True)
class ReadOptions:
    """None, or empty, leaves the decision to the reader. Each has a command-line flag of the same name."""

    sheet: tuple[str, ...] = ()
    """The sheets to read. Several are joined by identifier."""
    column: tuple[tuple[str, str], ...] = ()
    """(header, role) pairs. A role is a key of ROLE_LABELS, or IGNORE."""
    value: tuple[tuple[str, str, str], ...] = ()
    """(header or field, raw value, meaning) triples. A meaning is text that `parse_entry` reads."""
    missing: tuple[str, ...] = ()
    """Codes that mean unknown in every column but the identifier."""
    encoding: str | None = None
    """Of text files. Without it they must be Unicode."""
    her2_numbers: Her2Numbers | None = None
    receptor_numbers: ReceptorNumbers | None = None
    size_unit: SizeUnit | None = None
    decimal: DecimalMark | None = None
    drug_columns: DrugColumns | None = None
    """Whether the drugs in columns such as Trastuzumab are part of the regimen."""
    outcome_order: str = ""
    """A site's own outcome values from the best response to the worst, separated by commas."""
    id_prefix: str = ""
    """Removed from the start of identifiers, so that two tables match."""

    def __post_init__(self) -> None:
        try:
            "".encode(self.encoding or "utf-8")
        except LookupError, ValueError:
            raise InputError(f'"{self.encoding}" is not a text encoding. Give one such as cp1252.') from None

    def with_column(self, header: str, role: str) -> ReadOptions:
        """A copy in which `header` holds `role`, replacing earlier mappings of either."""
        return replace(self, column=ReadOptions(column=((header, role),)).with_defaults(self).column)

    def with_value(self, header: str, raw: str, meaning: str) -> ReadOptions:
        """A copy in which `raw` in the column `header` has `meaning`, replacing an earlier meaning."""
        return replace(self, value=ReadOptions(value=((header, raw, meaning),)).with_defaults(self).value)

    def with_defaults(self, defaults: ReadOptions) -> ReadOptions:
        """A copy that takes from `defaults` whatever it does not decide itself."""
        headers = {normalize_feature_name(header) for header, _ in self.column}
        roles = {role for _, role in self.column}.difference(_REPEATABLE_ROLES)
        column = [
            pair for pair in defaults.column if normalize_feature_name(pair[0]) not in headers and pair[1] not in roles
        ]
        values = {
            (normalize_feature_name(header), raw.casefold()): (header, raw, meaning)
            for header, raw, meaning in (*defaults.value, *self.value)
        }
        merged: dict[str, Any] = {
            field.name: getattr(self, field.name) or getattr(defaults, field.name) for field in fields(self)
        }
        merged |= {
            "column": (*column, *self.column),
            "value": tuple(values.values()),
            "missing": tuple(dict.fromkeys(defaults.missing + self.missing)),
        }
        return ReadOptions(**merged)

    def find_value_meanings(self, header: str, role: str) -> Iterator[tuple[str, str]]:
        """The (raw value, meaning) pairs for the column `header`, which holds `role`."""
        names = {normalize_feature_name(header), normalize_feature_name(role)}
        for column, raw, meaning in self.value:
            # A header may contain a colon itself, so "COLUMN:RAW" may have been split too early.
            parts = f"{column}:{raw}".split(":")
            for count in range(1, len(parts)):
                if normalize_feature_name(":".join(parts[:count])) in names:
                    yield ":".join(parts[count:]), meaning
                    break


class AmbiguousInputError(InputError):
    """The file has several readings. `choices` maps each value of the ReadOptions field `option` to its meaning."""

    def __init__(self, question: str, option: str, choices: dict[str, str], hint: str = "") -> None:
        """`hint` is further advice for the command line."""
        super().__init__(question, option, choices, hint)
        self.question, self.option, self.choices, self.hint = question, option, choices, hint

    def __str__(self) -> str:
        flag = "--" + self.option.replace("_", "-")
        answers = [
            f'{flag} "{answer}"' if self.option in _FREE_TEXT_OPTIONS else f"{flag} {answer} ({meaning})"
            for answer, meaning in self.choices.items()
        ]
        return f"{self.question} Answer with {' or '.join(answers)}. {self.hint}".rstrip()

    def with_location(self, location: str) -> AmbiguousInputError:
        return AmbiguousInputError(f"{location}: {self.question}", self.option, self.choices, self.hint)

    def apply_answer(self, options: ReadOptions, answer: str) -> ReadOptions:
        """Return `options` with `answer`, a key of `choices`."""
        if self.option == "column":
            return options.with_column(*parse_column_mapping(answer))
        if self.option == "value":
            return options.with_value(*parse_value_mapping(answer))
        value: Any = (*options.sheet, answer) if self.option == "sheet" else answer
        return replace(options, **{self.option: value})


def parse_column_mapping(text: str) -> tuple[str, str]:
    """Split "HEADER=field". The header may contain an equals sign itself."""
    header, _, role = text.rpartition("=")
    if not header:
        raise InputError(f'Write a column mapping as "HEADING=field", such as "Alter=age", not "{text}".')
    return header.strip(), role.strip().lower()


def parse_value_mapping(text: str) -> tuple[str, str, str]:
    """Split "COLUMN:RAW=MEANING". The raw value may contain colons and equals signs."""
    if not (match := re.fullmatch(r"([^:]+):(.*)(?<![<>])=(.+)", text, re.DOTALL)):
        raise InputError(f'Write a value mapping as "COLUMN:RAW=MEANING", such as "ER:2=negative", not "{text}".')
    return match[1].strip(), match[2].strip(), match[3].strip()
