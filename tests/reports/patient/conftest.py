import pytest

from core.application.cases import get_report_cases
from tests.support.cases import BASELINE_CSV, import_table


@pytest.fixture
def cases(context):
    import_table(context, BASELINE_CSV)
    return {case.patient_id: case for case in get_report_cases(context)}
