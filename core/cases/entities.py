"""A saved case: every version of its inputs, with the result computed for each."""

from dataclasses import dataclass
from enum import StrEnum
from typing import Any, NamedTuple

from core.cases.scoring_rules import SCORING_REVISION, apply_current_rules
from core.clinical import FIELD_SPECS, OUTCOMES, Availability, list_field_specs
from core.clinical.merging import Record
from core.clinical.pathology import is_her2_discordant
from core.clinical.patient_table import PatientTable
from core.conformal.defaults import DEFAULT_EPSILON, DEFAULT_TAU
from core.fusion import WithSlideResult
from core.sequential import Explanation, PatientResult, RegimenEstimate
from core.system.errors import InputError

INPUT_AVAILABILITIES = (Availability.PRE_BIOPSY, Availability.BIOPSY, Availability.TREATMENT, Availability.ON_TREATMENT)
"""Fields that become known at these times are the inputs that a case displays, edits and exports."""
SURGICAL_FIELDS = tuple(spec.name for spec in list_field_specs(Availability.SURGERY))
RESIDUAL_CLASSES = OUTCOMES[1:]
EPSILON_RANGE = (0.01, 0.5)
TAU_CHOICES = (1, 2)
MAX_REPORT_CASES = 200
_DIGEST_PREFIX_LENGTH = 12


class CaseNotFoundError(InputError):
    def __init__(self, patient_id: str) -> None:
        super().__init__(f"There is no case with the identifier {patient_id}.")


class CaseState(StrEnum):
    """The values are stored in the database and accepted by `--state`."""

    AWAITING_BIOPSY = "awaiting_biopsy"
    ISH_PENDING = "ish_pending"
    PROVISIONAL = "provisional"
    COMPLETE = "complete"
    BLOCKED = "blocked"


class ChangeKind(StrEnum):
    """The values are stored in the database."""

    FIELD = "field"
    FEATURE = "feature"
    SETTING = "setting"


class Setting(StrEnum):
    """The `name` of a change of kind SETTING. The values are stored in the database."""

    MODEL = "model"
    EPSILON = "epsilon"
    TAU = "tau"
    SCORING_REVISION = "scoring_revision"
    SLIDES = "slides"


class ScoringConfig(NamedTuple):
    """Everything but the inputs that determines a result."""

    model_name: str
    digest_prefix: str
    epsilon: float
    tau: int
    scoring_revision: int

    @property
    def model_version(self) -> str:
        return format_model_version(self.model_name, self.digest_prefix)


@dataclass(frozen=True)
class Change:
    kind: ChangeKind
    name: str
    old_value: Any
    new_value: Any
    restores_withdrawn_value: bool = False
    """`new_value` was withdrawn by an earlier correction."""

    @property
    def is_correction(self) -> bool:
        """True if the change replaces a value that was neither unknown nor pending, or reverts a withdrawal."""
        replaces_value = self.kind is not ChangeKind.SETTING and self.old_value not in (None, "pending")
        return (replaces_value and not self._is_outcome_refinement) or self.restores_withdrawn_value

    @property
    def _is_outcome_refinement(self) -> bool:
        return (self.name, self.old_value) == ("outcome", "residual") and self.new_value in RESIDUAL_CLASSES

    @property
    def affects_result(self) -> bool:
        """False for surgical results and administrative fields, which are never predictors."""
        return self.kind is not ChangeKind.FIELD or FIELD_SPECS[self.name].availability in INPUT_AVAILABILITIES


@dataclass(frozen=True)
class CaseVersion:
    record: Record
    result: PatientResult
    """As it was given. It is never rewritten: see `current_result`."""
    explanation: Explanation | None
    model_limits: tuple[str, ...]
    """The model's limitations and credit, copied because the model may be removed later."""
    regimen_estimates: tuple[RegimenEstimate, ...] = ()
    author: str = ""
    reason: str = ""
    changes: tuple[Change, ...] = ()
    number: int = 1
    saved_at: str = ""
    token: str = ""
    """The optimistic-locking token: unique even if the case is deleted and recreated. Empty until saved."""
    scoring_revision: int = SCORING_REVISION
    inherited_scored_at: str | None = None
    """When `result` was computed, if it was copied from the previous version."""
    with_slide: WithSlideResult | None = None
    """Shown beside `result`, which it never changes."""

    @property
    def scored_at(self) -> str:
        return self.inherited_scored_at or self.saved_at

    @property
    def current_result(self) -> PatientResult:
        """`result` under today's eligibility and provisional rules, for the worklist and every report."""
        return apply_current_rules(self.result, self.record["fields"], self.scoring_revision)

    @property
    def is_result_withdrawn(self) -> bool:
        """True if a prediction was given for a patient who is now ineligible."""
        return self.result.status != self.current_result.status

    @property
    def patient_id(self) -> str:
        return self.result.patient_id

    @property
    def model_version(self) -> str:
        return format_model_version(self.result.model, self.result.model_digest)

    @property
    def scoring_config(self) -> ScoringConfig:
        result, digest_prefix = self.result, self.result.model_digest[:_DIGEST_PREFIX_LENGTH]
        return ScoringConfig(result.model, digest_prefix, result.epsilon, result.tau, self.scoring_revision)

    @property
    def patient(self) -> PatientTable:
        return PatientTable.from_records([self.record])

    @property
    def is_correction(self) -> bool:
        return any(change.is_correction for change in self.changes)

    @property
    def has_surgical_result(self) -> bool:
        return any(self.record["fields"][name] is not None for name in SURGICAL_FIELDS)

    @property
    def state(self) -> CaseState:
        result, fields = self.current_result, self.record["fields"]
        if result.status == "blocked":
            return CaseState.BLOCKED
        if fields["her2"] == "pending" and not is_her2_discordant(fields["her2_ihc"], fields["her2_ish"]):
            return CaseState.ISH_PENDING
        if result.provisional:
            return CaseState.PROVISIONAL
        return CaseState.COMPLETE if result.status == "complete" else CaseState.AWAITING_BIOPSY


class PostoperativeScoring(NamedTuple):
    """Marks a result that was computed with a surgical result already saved, and so is not a prediction."""

    preoperative_probability: float | None
    """That of the prediction given before surgery, which monitoring reads. None if there was none."""


@dataclass(frozen=True)
class LinkedSlide:
    slide_id: str
    caption: str
    heatmap_png: bytes | None
    linked_by: str
    linked_at: str
    attention_png: bytes | None = None


@dataclass(frozen=True)
class Case:
    versions: tuple[CaseVersion, ...]
    """Oldest first."""
    slides: tuple[LinkedSlide, ...] = ()
    is_synthetic: bool = False

    @property
    def latest_version(self) -> CaseVersion:
        return self.versions[-1]

    @property
    def patient_id(self) -> str:
        return self.latest_version.patient_id

    @property
    def corrections(self) -> list[CaseVersion]:
        """The versions that corrected an input of the prediction."""
        return [
            version
            for version in self.versions
            if any(change.is_correction and change.affects_result for change in version.changes)
        ]

    @property
    def pre_biopsy_version(self) -> CaseVersion | None:
        """The last version whose answer was given at stage 1, if the latest one has a stage 2 result."""
        if not self.latest_version.result.stage2:
            return None
        versions = (version for version in reversed(self.versions) if version.result.stage1)
        return next((version for version in versions if not version.result.stage2), None)

    @property
    def last_preoperative_version(self) -> CaseVersion | None:
        """The version that the surgical results were added to, if there are any and that version has a prediction."""
        version = self._last_version_without_surgery
        return version if version and version is not self.latest_version and version.current_result.last_stage else None

    @property
    def postoperative_scoring(self) -> PostoperativeScoring | None:
        """None unless the latest result was computed with a surgical result already saved."""
        version = self._last_version_without_surgery
        if version and version.scored_at == self.latest_version.scored_at:
            return None
        stage = version and version.current_result.last_stage
        return PostoperativeScoring(stage.probability if stage else None)

    @property
    def _last_version_without_surgery(self) -> CaseVersion | None:
        """A surgical result that was withdrawn, such as one typed on the wrong case, does not count."""
        return next((version for version in reversed(self.versions) if not version.has_surgical_result), None)

    @property
    def is_amended(self) -> bool:
        return bool(self.corrections)


@dataclass(frozen=True)
class SiteSettings:
    """The error rate, the largest set size retained at stage 1 and the default model, for clinical results only."""

    epsilon: float = DEFAULT_EPSILON
    tau: int = DEFAULT_TAU
    author: str = ""
    saved_at: str = ""
    model_name: str | None = None
    """The default model for new patients and imports. None selects the shipped one that fits."""


def format_model_version(name: str, digest: str) -> str:
    return f"{name} {digest[:_DIGEST_PREFIX_LENGTH]}"
