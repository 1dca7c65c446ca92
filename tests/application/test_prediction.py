import shutil

import pytest

from core.application.cases import update_site_settings
from core.application.context import create_context
from core.application.prediction import list_table_models, load_table_model, predict_patient, predict_table
from core.system.directories import SHIPPED_MODELS_DIRECTORY
from core.system.errors import ModelError
from core.tables import read_patients

PATIENT_CSV = b"patient_id,age,tumour_size_mm,ct,cn\nA,50,35,2,1\n"


def test_models_are_looked_up_in_data_directory_of_context(context, tmp_path):
    other_context = create_context(tmp_path)
    shutil.copytree(SHIPPED_MODELS_DIRECTORY / "routine", other_context.models.local_directory / "site")
    assert list_table_models(other_context) == [*list_table_models(context), "site"]
    assert load_table_model(other_context, "site").name == "site"
    with pytest.raises(ModelError):
        load_table_model(context, "site")


def test_site_settings_apply_to_patient_but_not_to_table(context):
    update_site_settings(context, epsilon=0.2, tau=2)
    patient = read_patients(PATIENT_CSV)
    prediction = predict_table(context, patient)
    patient_result = predict_patient(context, patient, prediction.model)
    assert prediction.model.name == "routine"
    assert [(result.epsilon, result.tau) for result in (*prediction.results, patient_result)] == [(0.1, 1), (0.2, 2)]
