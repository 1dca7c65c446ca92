"""Validating and recalibrating a model on local patients."""

from core.sequential.validation.local_validation import Validation, validate
from core.sequential.validation.recalibration import recalibrate_model
