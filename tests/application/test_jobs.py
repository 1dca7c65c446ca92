import inspect
import pkgutil
from annotationlib import Format

import pytest

from core.application.jobs import JOB_REGISTRY


@pytest.mark.parametrize("definition", JOB_REGISTRY.definitions, ids=lambda definition: definition.name)
def test_entry_point_resolves_to_job_function(definition):
    signature = inspect.signature(pkgutil.resolve_name(definition.entry_point), annotation_format=Format.STRING)
    assert list(signature.parameters) == ["data_directory", "parameters", "progress"]
