"""Conformal prediction on arrays, independent of models, tables and slides.

Functions are imported on first access, so that `neoresponse --help` reads the defaults without loading NumPy.
"""

from importlib import import_module
from typing import TYPE_CHECKING

from core.conformal.defaults import DEFAULT_EPSILON, DEFAULT_TAU

if TYPE_CHECKING:
    from core.conformal.pvalues import (
        class_conditional_p_values,
        compute_min_calibration_size,
        cross_conformal_p_values,
        describe_calibration_shortfall,
        ordinal_p_values,
        p_values,
    )
    from core.conformal.risk import FAILURE_PROBABILITY, certified_error, compute_min_certification_size
    from core.conformal.scores import SCORE_FUNCTIONS, inverse_probability, margin, true_class_scores
    from core.conformal.set_metrics import compute_set_metrics, is_covered
    from core.conformal.sets import (
        check_epsilon,
        check_tau,
        confidence,
        credibility,
        forced_prediction,
        is_retained,
        is_retained_size,
        prediction_sets,
    )
else:

    def __getattr__(name: str) -> object:
        for module_name in ("pvalues", "risk", "scores", "set_metrics", "sets"):
            module = import_module(f"{__name__}.{module_name}")
            if hasattr(module, name):
                return globals().setdefault(name, getattr(module, name))
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
