"""The synthetic example patients, with the features that a given model needs."""

from core.clinical.patient_table import PatientTable
from core.datasets.examples import generate_example_patients
from core.sequential.model.storage import load_model
from core.sequential.model.two_stage import TwoStageModel


def build_example_patients(model: TwoStageModel | None = None) -> PatientTable:
    """Return the examples before their biopsies. `model` defaults to the shipped radiomics model."""
    model = model or load_model("radiomics")
    return generate_example_patients(model.feature_names, model.ranges.quartiles)
