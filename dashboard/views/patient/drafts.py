"""Assigns typed entries to patients, so that they follow a patient through a changed table and reach no other."""

from collections.abc import Collection
from dataclasses import dataclass, field

from dashboard.components.field_form import FormState


@dataclass(frozen=True)
class PatientIdentity:
    source_digest: str
    """Identifies the file's content or the typed identifier. A remapping does not change it."""
    row_number: int
    label: str
    patient_id: str | None = None
    """Only an identifier that is unique in its table."""
    file_name: str = ""

    def is_same_row(self, other: PatientIdentity) -> bool:
        return (self.source_digest, self.row_number) == (other.source_digest, other.row_number)

    def has_same_id(self, other: PatientIdentity) -> bool:
        return self.patient_id is not None and self.patient_id == other.patient_id

    def is_same_patient(self, other: PatientIdentity) -> bool:
        """An identifier such as 1 recurs in unrelated tables, so it suffices only within versions of one file."""
        return self.is_same_row(other) or (self.has_same_id(other) and self.file_name == other.file_name)


@dataclass(eq=False)
class Draft:
    identity: PatientIdentity
    form: FormState = field(default_factory=FormState)


@dataclass
class DraftStore:
    drafts: list[Draft] = field(default_factory=list)
    """The most recently opened first."""

    def find_draft(self, identity: PatientIdentity) -> Draft | None:
        """The draft that is certainly this patient's."""
        matches = [draft for draft in self.drafts if draft.identity.is_same_patient(identity)]
        return max(matches, key=lambda draft: draft.identity.is_same_row(identity), default=None)

    def find_predecessor(self, identity: PatientIdentity, current_ids: Collection[str | None]) -> Draft | None:
        """The draft last opened with the same identifier, or else in the same row unless its patient is among
        `current_ids`. Only the user can tell whether it is this patient's."""
        if namesake := next((draft for draft in self.drafts if draft.identity.has_same_id(identity)), None):
            return namesake
        draft = next((draft for draft in self.drafts if draft.identity.row_number == identity.row_number), None)
        return None if draft and draft.identity.patient_id and draft.identity.patient_id in current_ids else draft

    def open_draft(self, identity: PatientIdentity, draft: Draft | None = None) -> Draft:
        """Assign `draft`, or else a blank one, to `identity`."""
        draft = draft or Draft(identity)
        draft.identity = identity
        self.drafts = [draft, *(other for other in self.drafts if other is not draft)]
        return draft
