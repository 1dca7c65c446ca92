"""The form for one patient's fields, built from the schema. Under each entry it shows what was understood."""

import secrets
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal

import streamlit as st

from core.application.entries import (
    EntryResult,
    apply_entries,
    describe_value,
    format_editable_entry,
    get_field_values,
)
from core.clinical import FIELD_SPECS, SCAN_FIELDS, Availability, FieldSpec, FieldType, format_value, list_field_specs
from core.clinical.formatting import UNKNOWN
from core.clinical.patient_table import PatientTable
from dashboard.text import escape_text

_SECTION_TITLES = {
    Availability.ADMINISTRATIVE: "",
    Availability.PRE_BIOPSY: "Before the biopsy",
    Availability.BIOPSY: "Biopsy",
    Availability.TREATMENT: "Planned treatment",
    Availability.ON_TREATMENT: "MRI during treatment",
}
_SECONDARY_FIELDS = {
    *("sex", "laterality", "hr", "tubule", "nuclear", "mitotic", "histology", "stils_percent"),
    *(fields.volume for fields in SCAN_FIELDS.values()),
}
_CHOICE_FIELDS = {"sex", "menopause", "laterality", "hr"}
_COLUMN_SPANS: dict[str, int | Literal["all"]] = {"patient_id": "all", "her2": 2, "regimen": "all"}
_PLACEHOLDERS = {
    "patient_id": "Not in the file",
    "er": "e.g. 80%, <1%, positive",
    "pr": "e.g. Allred 5+3",
    "her2": "e.g. 3+, negative, or 2+, FISH amplified",
    "regimen": "e.g. TCHP, AC-T, or the drugs",
}
_MIN_FIELD_WIDTH_PX = 145


@dataclass(frozen=True)
class _Widget:
    """One field's input. It is replaced when the server changes its text, so a late browser value cannot undo that."""

    source_text: str
    default_text: str
    key: str = field(default_factory=lambda: f"entry-{secrets.token_hex(6)}")

    def get_text(self) -> str:
        return (st.session_state.get(self.key, self.default_text) or "").strip()


@dataclass
class FormState:
    """One patient's entries. Keep it in the session state: they then survive a change of the source values."""

    widgets: dict[str, _Widget] = field(default_factory=dict)
    is_expanded: bool = False

    def get_entries(self) -> dict[str, str]:
        """The texts that differ from the source's, by field name."""
        return {
            name: text for name, widget in self.widgets.items() if (text := widget.get_text()) != widget.source_text
        }

    def set_entries(self, texts: Mapping[str, str]) -> None:
        """A field that the form does not show, such as an MRI method, can also be set."""
        for name, text in texts.items():
            self.widgets[name] = _Widget(self.widgets[name].source_text if name in self.widgets else "", text)

    def set_source_texts(self, texts: Mapping[str, str]) -> None:
        entries = self.get_entries()
        for name, text in texts.items():
            if name not in self.widgets or self.widgets[name].source_text != text:
                self.widgets[name] = _Widget(text, entries.get(name, text))


def list_form_specs(availabilities: Iterable[Availability]) -> list[FieldSpec]:
    return [spec for spec in list_field_specs(*availabilities) if not spec.is_derived]


def render_field_form(state: FormState, source: PatientTable, specs: Sequence[FieldSpec]) -> EntryResult:
    """Render `specs`, starting from the values of the one-row table `source`, and apply the entries to it."""
    source_fields = get_field_values(source)
    state.set_source_texts({spec.name: format_editable_entry(spec.name, source_fields) for spec in specs})
    entries = state.get_entries()
    result = apply_entries(source, entries)
    fields = get_field_values(result.patient)
    unreadable_names = result.patient.field_problems.get(0, {}).keys()

    def format_feedback(spec: FieldSpec) -> str:
        if error := result.errors.get(spec.name):
            return f":red[:material/error: {escape_text(error)}]"
        if spec.name in unreadable_names:
            remedy = "another identifier" if spec.name == "patient_id" else "its value, or unknown"
            return f":red[:material/error: Unusable in the table. Give {remedy}.]"
        meaning = describe_value(spec.name, fields)
        if spec.name not in entries and meaning != describe_value(spec.name, source_fields):
            return f"Now {escape_text(meaning)}, from another entry"
        text = state.widgets[spec.name].get_text()
        is_evident = not text or meaning == text or spec.type is FieldType.NUMBER
        return f"Read as {escape_text(meaning)}" if spec.name in entries or not is_evident else "&nbsp;"

    def render_grid(grid_specs: Sequence[FieldSpec]) -> None:
        grid = st.grid(min_column_width=_MIN_FIELD_WIDTH_PX, gap="xsmall")
        for spec in grid_specs:
            with grid.cell(column_span=_COLUMN_SPANS.get(spec.name, 1)), st.container(gap=None):
                _render_input(spec, state.widgets[spec.name])
                # The line is always there, so that feedback does not move a button in the middle of a click.
                st.markdown(f":small[{format_feedback(spec)}]")

    secondary_specs = [spec for spec in specs if spec.name in _SECONDARY_FIELDS]
    with st.container(gap="xsmall"):
        for availability in dict.fromkeys(spec.availability for spec in specs):
            if title := _SECTION_TITLES.get(availability):
                st.markdown(f"**{title}**")
            render_grid([spec for spec in specs if spec.availability is availability and spec not in secondary_specs])
        state.is_expanded |= not _SECONDARY_FIELDS.isdisjoint({*result.errors, *unreadable_names})
        with (expander := st.expander("More fields", state.is_expanded, on_change="rerun")):
            if expander.open:
                render_grid(secondary_specs)
    return result


def _render_input(spec: FieldSpec, widget: _Widget) -> None:
    label = f"{spec.label} ({spec.unit})" if spec.unit else spec.label
    options: dict[str, Any] = {
        "key": widget.key,
        "persist_state": "session",
        "placeholder": _PLACEHOLDERS.get(spec.name, "Unknown"),
    }
    if spec.name in _CHOICE_FIELDS:
        choices = [*(format_value(spec.name, level) for level in spec.levels), UNKNOWN]
        st.selectbox(label, choices, choices.index(widget.default_text) if widget.default_text else None, **options)
    else:
        # No `max_chars` or number input: either would drop characters, and so change the meaning.
        st.text_input(label, widget.default_text, autocomplete="off", **options)


def list_changed_values(source: PatientTable, result: EntryResult) -> list[tuple[FieldSpec, str, str]]:
    """Each field that the entries changed, with its old and new description."""
    old_fields, new_fields = get_field_values(source), get_field_values(result.patient)
    descriptions = (
        (spec, describe_value(spec.name, old_fields), describe_value(spec.name, new_fields))
        for spec in list_form_specs(Availability)
    )
    # The hormone-receptor status only repeats ER and PR, unless it was typed.
    return [
        (spec, old, new)
        for spec, old, new in descriptions
        if old != new and (spec.name != "hr" or "hr" in result.changes)
    ]


def describe_invalid_entries(result: EntryResult) -> str:
    return f"Correct the entry for {', '.join(FIELD_SPECS[name].label for name in result.errors)}."
