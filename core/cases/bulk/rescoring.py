"""What rescoring a list of cases would do. Nothing is written."""

from collections import Counter, defaultdict
from dataclasses import dataclass, field
from enum import Enum, auto
from itertools import batched

from core.cases.changes import diff_model, diff_settings
from core.cases.entities import CaseVersion, Change
from core.cases.model_selection import ModelSelector
from core.cases.repository import BATCH_SIZE, CaseRepository
from core.cases.worklist.entities import CaseFilter
from core.clinical.patient_table import PatientTable
from core.sequential import TwoStageModel
from core.sequential.inference.row_checks import list_row_problems


class RescoringSkipReason(Enum):
    CURRENT = auto()
    SURGICAL_RESULT = auto()
    """The case keeps the prediction that it was given before surgery."""
    INCOMPATIBLE_MODEL = auto()
    """The case has a prediction, and the new model would block it."""


@dataclass(frozen=True)
class PlannedRescoring:
    patient_id: str
    model: TwoStageModel
    expected_token: str
    model_change: Change | None


@dataclass(frozen=True)
class RescoringPlan:
    updates: list[PlannedRescoring] = field(default_factory=list)
    skipped_counts: Counter[RescoringSkipReason] = field(default_factory=Counter)
    unknown_ids: list[str] = field(default_factory=list)
    """The filter's `patient_ids` that match no case."""

    @property
    def model_change_counts(self) -> Counter[Change]:
        return Counter(update.model_change for update in self.updates if update.model_change)


def build_rescoring_plan(
    repository: CaseRepository, case_filter: CaseFilter, selector: ModelSelector, new_model: TwoStageModel | None
) -> RescoringPlan:
    """Without `new_model`, each case keeps its own model, or gets that model's replacement."""
    matched_ids, settings = repository.worklist.list_patient_ids(case_filter), repository.get_site_settings()
    plan = RescoringPlan(unknown_ids=sorted(set(case_filter.patient_ids or ()).difference(matched_ids)))
    for patient_ids in batched(matched_ids, BATCH_SIZE, strict=False):
        versions_by_model = defaultdict(list)
        for version in repository.get_latest_versions(patient_ids).values():
            if version.has_surgical_result:
                plan.skipped_counts[RescoringSkipReason.SURGICAL_RESULT] += 1
                continue
            model = new_model or selector.select_model(version, version.record)
            if diff_settings(version.scoring_config, model, settings):
                versions_by_model[model].append(version)
            else:
                plan.skipped_counts[RescoringSkipReason.CURRENT] += 1
        for model, versions in versions_by_model.items():
            _add_updates(plan, versions, model)
    return plan


def _add_updates(plan: RescoringPlan, versions: list[CaseVersion], model: TwoStageModel) -> None:
    table = PatientTable.from_records(version.record for version in versions)
    for version, problems in zip(versions, list_row_problems(table, model), strict=True):
        if problems and version.current_result.last_stage:
            plan.skipped_counts[RescoringSkipReason.INCOMPATIBLE_MODEL] += 1
        else:
            plan.updates.append(PlannedRescoring(version.patient_id, model, version.token, diff_model(version, model)))
