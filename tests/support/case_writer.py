"""The entry point of a process that saves cases in a loop and acknowledges each transaction through a pipe."""

import itertools
from dataclasses import replace

from core.cases import CaseRepository, CaseUpdate

CASES_PER_TRANSACTION = 5


def write_until_killed(database_path, template, id_prefix, connection):
    """Each transaction creates several cases and adds a version to the template's case."""
    repository = CaseRepository(database_path)
    for transaction_index in itertools.count():
        [shared_version] = repository.get_latest_versions([template.patient_id]).values()
        patient_ids = [f"{id_prefix}-{transaction_index}-{index}" for index in range(CASES_PER_TRANSACTION)]
        results = [replace(template.result, patient_id=patient_id) for patient_id in patient_ids]
        updates = [CaseUpdate(replace(template, result=result), None) for result in results]
        updates.append(CaseUpdate(replace(shared_version, number=shared_version.number + 1), shared_version.token))
        repository.save_versions(updates)
        connection.send(patient_ids)
