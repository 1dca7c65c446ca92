"""Algorithm 1 as a scikit-learn classifier over a DataFrame with the documented column names."""

from typing import Any, Self

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils.validation import check_is_fitted

from core import conformal as cp
from core.conformal import DEFAULT_EPSILON, DEFAULT_TAU
from core.sequential.model.inputs import Inputs
from core.sequential.model.recipes import TrainingConfig
from core.sequential.model.stage import Assessment
from core.sequential.training.cohort import Cohort
from core.sequential.training.fitting import build_stage_plans
from core.system.arrays import BoolArray, FloatArray
from core.system.errors import InputError
from core.tables import read_frame


class TwoStageClassifier(ClassifierMixin, BaseEstimator):
    """The paper's rule without the gate, for research. `epsilon` and `tau` can be changed without refitting.

    For clinical results, with the gate and row checks, use `neoresponse train` and `core.sequential.predict`.
    """

    def __init__(
        self,
        recipe: str = "radiomics",
        learner: str = "logistic",
        nonconformity: str = "margin",
        calibration: str = "split",
        epsilon: float = DEFAULT_EPSILON,
        tau: int = DEFAULT_TAU,
        random_state: int = 0,
    ) -> None:
        self.recipe = recipe
        self.learner = learner
        self.nonconformity = nonconformity
        self.calibration = calibration
        self.epsilon = epsilon
        self.tau = tau
        self.random_state = random_state

    def fit(self, X: pd.DataFrame, y: Any) -> Self:
        config = TrainingConfig(
            recipe=self.recipe, learner=self.learner, score=self.nonconformity, calibration=self.calibration
        )
        self.classes_, labels = np.unique(y, return_inverse=True)
        table = read_frame(X)
        table.fields["outcome"] = self.classes_.astype(str)[labels]
        cohort = Cohort.from_table(table, self.recipe)
        if set(self.classes_.astype(str)) != set(cohort.classes):
            raise InputError(
                f"y has the classes {', '.join(self.classes_.astype(str))}, but only {', '.join(cohort.classes)} can "
                "be fitted from its usable rows. Merge or remove the other classes."
            )
        self.feature_names_in_, self.n_features_in_ = np.asarray(X.columns, dtype=object), X.shape[1]
        self.features_used_, self.exclusion_notes_ = cohort.feature_names, cohort.exclusion_notes
        self.encoding_ = cohort.sample.inputs.encoding
        # The stages use the clinical class order, which ordinal sets need, whereas `classes_` is sorted.
        self.stage_columns_ = [cohort.classes.index(name) for name in self.classes_.astype(str)]
        self.stages_ = [
            plan.fit(cohort.sample, self.random_state)[0].calibrate(config.score, config.calibration)
            for plan in build_stage_plans(config, cohort.fields)
        ]
        return self

    def predict_p(self, X: pd.DataFrame, stage: int = 1) -> FloatArray:
        """Return p-values [patients, classes], in the order of `classes_`."""
        return self._assess_stages(X)[stage - 1].p_values[:, self.stage_columns_]

    def predict_set(self, X: pd.DataFrame, stage: int = 1) -> BoolArray:
        return cp.prediction_sets(self.predict_p(X, stage), self.epsilon)

    def refer(self, X: pd.DataFrame) -> BoolArray:
        return ~self._find_retained(self._assess_stages(X)[0])

    def predict(self, X: pd.DataFrame) -> Any:
        """Return stage 1's forced prediction for retained patients, and stage 2's for the others."""
        stage1, stage2 = self._assess_stages(X)
        predictions = np.where(self._find_retained(stage1), stage1.predictions, stage2.predictions)
        return self.classes_[np.argsort(self.stage_columns_)[predictions]]

    def predict_proba(self, X: pd.DataFrame) -> FloatArray:
        """Return calibrated probabilities from the deciding stage. Unlike `predict`, they are not class-weighted."""
        stage1, stage2 = self._assess_stages(X)
        probabilities = np.where(self._find_retained(stage1)[:, None], stage1.probabilities, stage2.probabilities)
        return probabilities[:, self.stage_columns_]

    def _find_retained(self, stage1: Assessment) -> BoolArray:
        cp.check_epsilon(self.epsilon)
        cp.check_tau(self.tau, len(self.classes_))
        return cp.is_retained(cp.prediction_sets(stage1.p_values, self.epsilon), self.tau)

    def _assess_stages(self, X: pd.DataFrame) -> list[Assessment]:
        check_is_fitted(self)
        table = read_frame(X)
        if absent := set(self.features_used_) - set(table.match_feature_columns(self.features_used_)):
            raise InputError(f"{len(absent)} columns seen in fit are absent, such as {min(absent)}.")
        if table.problems:
            raise InputError(next(iter(table.problems.values()))[0])
        inputs = Inputs.from_table(table, self.features_used_, self.encoding_)
        return [stage.assess(inputs) for stage in self.stages_]
