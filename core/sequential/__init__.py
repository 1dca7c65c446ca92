"""The two-stage table model.

`model` holds the fitted model and its storage, `inference` applies it, `training` fits its stages, `evaluation`
tests them, `model_builder` combines those into a model, and `validation` checks one on local patients.
The modules named `pooled` do the same for the model that is fitted on several cohorts.
"""

from core.sequential.inference.explanation import Contribution, Explanation, explain, get_explainable_outcomes
from core.sequential.inference.model_choice import choose_model, describe_used_columns
from core.sequential.inference.prediction import predict
from core.sequential.inference.result import (
    BaseRate,
    PatientResult,
    PlannedRegimen,
    ReferralReason,
    RegimenEstimate,
    ScanMeasurement,
    ScanResult,
    StageResult,
    Statement,
    get_class_label,
    to_sentence_case,
)
from core.sequential.inference.scenarios import predict_by_regimen, predict_by_subtype
from core.sequential.model.recipes import TrainingConfig
from core.sequential.model.storage import list_models, load_model
from core.sequential.model.two_stage import TwoStageModel
