import pytest

from tests.support.cases import BASELINE_CSV, import_table


@pytest.fixture
def baseline_cases(context):
    import_table(context, BASELINE_CSV)
