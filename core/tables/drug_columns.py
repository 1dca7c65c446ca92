"""Completes the regimen from columns such as Trastuzumab or Immunotherapy, which some tables have beside it."""

import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace

from core.clinical.patient_table import PatientTable
from core.clinical.regimens import DrugClass, Regimen, RegimenError, parse_regimen
from core.system.messages import format_cell_location, format_list, format_row_list, quote_cell
from core.tables.header_mapping import normalize_header
from core.tables.options import IGNORE, AmbiguousInputError, ReadOptions
from core.tables.parsers.cells import MissingCodes, is_unknown_text, normalize_text
from core.tables.parsers.phrases import NO, YES

_CLASSES_BY_HEADER = {
    r"trastuzumab|herceptin": DrugClass.TRASTUZUMAB,
    r"pertuzumab|perjeta": DrugClass.PERTUZUMAB,
    r"immunotherapy|pembro|keytruda": DrugClass.IMMUNOTHERAPY,
    r"carboplatin|platinum": DrugClass.PLATINUM,
    r"antiher2|her2(therapy|treatment|targeted)": DrugClass.ANTI_HER2,
}
_DRUG_HEADER = re.compile("|".join([*_CLASSES_BY_HEADER, "targetedtherapy"]))
_OTHER_PERIOD_HEADER = re.compile(r"(?<!neo)adjuvant|post|after|prior|previous|maintenance")
_GIVEN = re.compile(rf"{YES}|1|x|given|checked")
_NOT_GIVEN = re.compile(rf"{NO}|0|-|none|not given|unchecked")


def merge_drug_columns(table: PatientTable, options: ReadOptions) -> PatientTable:
    """Add the drugs that these columns have and the regimen lacks. An unknown regimen stays unknown.

    Raises AmbiguousInputError unless `options.drug_columns` is set, since such a column may record adjuvant therapy.
    """
    if options.drug_columns == IGNORE:
        return table
    regimens = table.fields["regimen"].dropna().to_dict()
    problems, missing_codes = dict(table.field_problems), MissingCodes(options.missing)
    headers, changed_indices = [], set()
    for header, cells in _list_drug_columns(table):
        indices = [
            index
            for index, regimen in regimens.items()
            if not missing_codes.matches(cells[index]) and _adds_to_regimen(regimen, header, cells[index])
        ]
        headers += [header] if indices else []
        for index in indices:
            if drugs := _parse_drug_cell(header, cells[index]):
                # Labels are joined, because an added drug can change the meaning of an abbreviation such as P.
                regimens[index] = parse_regimen(f"{parse_regimen(regimens[index]).label} + {drugs.label}").label
                changed_indices.add(index)
            else:
                location = format_cell_location(table.row_numbers[index], header)
                message = f"{location}: {quote_cell(cells[index])} does not say which drug is given. Write its name."
                problems[index] = {**problems.get(index, {}), "regimen": message}
    if not headers:
        return table
    if not options.drug_columns:
        raise AmbiguousInputError(
            f"The regimen lacks drugs that are in {format_list(headers)}. Are they given before surgery?",
            "drug_columns",
            {"add": "yes, add them to the regimen", IGNORE: "no, read the regimen alone"},
        )
    fields = table.fields.copy()
    fields.loc[list(regimens), "regimen"] = list(regimens.values())
    rows_text = format_row_list(table.row_numbers[index] for index in sorted(changed_indices))
    notes = [f"Drugs in {format_list(headers)} are added to the regimen in {rows_text}."] if changed_indices else []
    return replace(table, fields=fields, field_problems=dict(sorted(problems.items())), notes=[*table.notes, *notes])


def is_drug_header(header: str) -> bool:
    key = normalize_header(header)
    return bool(_DRUG_HEADER.search(key)) and not _OTHER_PERIOD_HEADER.search(key)


def _list_drug_columns(table: PatientTable) -> Iterator[tuple[str, list[str]]]:
    """The headers and cells. A column of 0 and 1 is among the features."""
    for header in (*table.text_columns, *table.features.columns):
        if is_drug_header(header):
            yield header, table.text_columns.get(header) or [f"{number:g}" for number in table.features[header]]


def _list_header_classes(header: str) -> list[DrugClass]:
    key = normalize_header(header)
    return [drug_class for pattern, drug_class in _CLASSES_BY_HEADER.items() if re.search(pattern, key)]


def _parse_drug_cell(header: str, cell: str) -> Regimen | None:
    """None if neither `cell` nor, for a yes, `header` names the drugs."""
    if _GIVEN.fullmatch(normalize_text(cell)):
        drug_classes = _list_header_classes(header)
        return Regimen(frozenset(drug_classes)) if len(drug_classes) == 1 else None
    with suppress(RegimenError):
        return parse_regimen(cell)
    return None


def _adds_to_regimen(regimen_text: str, header: str, cell: str) -> bool:
    """A `cell` that names no drug, such as a date, adds nothing if the regimen has a drug that fits `header`."""
    text = normalize_text(cell)
    if _NOT_GIVEN.fullmatch(text) or (is_unknown_text(text) and not _GIVEN.fullmatch(text)):
        return False
    regimen = parse_regimen(regimen_text)
    given_classes = regimen.drug_classes | ({DrugClass.ANTI_HER2} if regimen.has_anti_her2 else set())
    if drugs := _parse_drug_cell(header, cell):
        return not drugs.drug_classes <= given_classes
    return given_classes.isdisjoint(_list_header_classes(header) or [DrugClass.ANTI_HER2])
