import pytest

from tests.support.table_cohorts import build_cohort, build_saved_model, build_synthetic_frame


@pytest.fixture(scope="session")
def model(tmp_path_factory):
    return build_saved_model(build_cohort(build_synthetic_frame(300)), tmp_path_factory.mktemp("model"), split_count=4)


@pytest.fixture(scope="session")
def duke(shared_data):
    from core.datasets.duke import import_duke

    return import_duke(shared_data / "duke")
