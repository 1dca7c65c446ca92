"""The saved cases that a model is recalibrated on."""

import heapq
from itertools import batched

from core.cases import BATCH_SIZE, CaseRepository
from core.cases.imports.case_matching import list_candidate_ids
from core.cases.outcomes import PredictionTiming, stream_outcome_records
from core.clinical.patient_table import PatientTable
from core.sequential.validation.local_validation import MAX_VALIDATION_PATIENTS


def build_recalibration_table(repository: CaseRepository) -> PatientTable:
    """Return the most recent cases with an outcome, with their inputs as they stand today.

    Retrospective cases count, since they are scored again. A bilateral patient gives one tumour, so that no patient
    is on both sides of a split. Synthetic cases are used only if there is no other.
    """
    records = stream_outcome_records(repository)
    usable = (record for record in records if record.timing is not PredictionTiming.MISSING)
    recent = heapq.nlargest(
        MAX_VALIDATION_PATIENTS,
        usable,
        key=lambda record: (not record.is_synthetic, record.recorded_at, record.patient_id),
    )
    by_patient = {
        list_candidate_ids(record.patient_id)[0]: record.patient_id
        for record in recent
        if record.is_synthetic == recent[0].is_synthetic
    }
    batches = batched(sorted(by_patient.values()), BATCH_SIZE, strict=False)
    versions = (version for batch in batches for _, version in sorted(repository.get_latest_versions(batch).items()))
    return PatientTable.from_records(version.record | {"row": index + 1} for index, version in enumerate(versions))
