"""A case's surgical outcome: how it follows from the reported results, and the prediction that preceded it."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from enum import Enum, auto
from functools import lru_cache
from itertools import batched

from core.cases.entities import RESIDUAL_CLASSES, SURGICAL_FIELDS, CaseVersion
from core.cases.repository import BATCH_SIZE, CaseRepository, RecordedOutcome
from core.cases.worklist.entities import CaseFilter, OutcomeFilter
from core.clinical.field_spec import FieldValue, FieldValues
from core.system.errors import InputError


class PredictionTiming(Enum):
    PROSPECTIVE = auto()
    """The prediction was given before any surgical result was recorded."""
    RETROSPECTIVE = auto()
    """The case was first scored with a surgical result already recorded, as when one table has both."""
    MISSING = auto()
    """The case has no prediction, because it is blocked."""


@dataclass(frozen=True)
class OutcomeRecord:
    patient_id: str
    outcome: str
    recorded_at: str
    timing: PredictionTiming
    version: CaseVersion | None
    """The last version before `recorded_at`, with `record`, `result` and `scored_at`. None unless PROSPECTIVE."""
    is_synthetic: bool
    """The identifier or the cohort contains the word "synthetic"."""


def stream_outcome_records(repository: CaseRepository) -> Iterator[OutcomeRecord]:
    """Yield every case that has an outcome, reading one batch at a time."""
    patient_ids = repository.worklist.list_patient_ids(CaseFilter(outcome=OutcomeFilter.KNOWN))
    for batch in batched(patient_ids, BATCH_SIZE, strict=False):
        versions = repository.get_preoperative_versions(batch)
        for recorded in repository.list_outcomes(batch):
            yield _build_outcome_record(recorded, versions.get(recorded.patient_id))


def _build_outcome_record(recorded: RecordedOutcome, preoperative_version: CaseVersion | None) -> OutcomeRecord:
    if recorded.is_blocked:
        timing = PredictionTiming.MISSING
    elif preoperative_version and preoperative_version.current_result.last_stage:
        timing = PredictionTiming.PROSPECTIVE
    else:
        timing = PredictionTiming.RETROSPECTIVE
    return OutcomeRecord(
        patient_id=recorded.patient_id,
        outcome=recorded.outcome,
        recorded_at=recorded.recorded_at,
        timing=timing,
        version=preoperative_version if timing is PredictionTiming.PROSPECTIVE else None,
        is_synthetic="synthetic" in f"{recorded.patient_id} {recorded.cohort}".casefold(),
    )


def parse_surgical_results(texts: Mapping[str, str]) -> FieldValues:
    """Read `texts`, by name in SURGICAL_FIELDS, as an imported row would be read. A blank is unknown.

    Raises InputError if a text is unreadable, or if the results contradict each other.
    """
    import pandas as pd

    from core.tables import parse_entry, read_frame

    for name, text in texts.items():
        parse_entry(name, text)  # The table reader would count an unreadable cell as unknown.
    table = read_frame(pd.DataFrame([{"patient_id": "entry", **texts}]))
    fields = table.to_record(0)["fields"]
    if fields["outcome"] is None and any(any(column.classes) for column in table.outcome_columns):
        raise InputError("These results contradict each other. Check the response, ypT, ypN and the RCB class.")
    return {name: fields[name] for name in SURGICAL_FIELDS}


def reconcile_outcome(saved: FieldValues, incoming: FieldValues, merged: FieldValues) -> FieldValue:
    """Return the outcome after an import, which may complete a saved stage or be less specific than a saved class."""
    if incoming["outcome"] not in (None, "residual"):
        return merged["outcome"]
    stage = merged["ypt"], merged["ypn"]
    if stage == (saved["ypt"], saved["ypn"]):
        return saved["outcome"] if saved["outcome"] in RESIDUAL_CLASSES else merged["outcome"]
    staged_outcome = _classify_stage(*stage)
    if staged_outcome in RESIDUAL_CLASSES:
        return staged_outcome
    # A stage of pCR does not override an RCB class, which an import cannot withdraw.
    is_contradicted = incoming["outcome"] or merged["rcb_class"] not in (None, "0")
    return "pcr" if staged_outcome == "pcr" and not is_contradicted else merged["outcome"]


@lru_cache(maxsize=256)
def _classify_stage(ypt: FieldValue, ypn: FieldValue) -> FieldValue:
    return parse_surgical_results({"ypt": str(ypt or ""), "ypn": str(ypn or "")})["outcome"]
