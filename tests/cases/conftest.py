import pytest

from core.application.cases.repository import open_repository


@pytest.fixture
def repository(context):
    return open_repository(context)
