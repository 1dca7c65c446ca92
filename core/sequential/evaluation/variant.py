"""Algorithm 1 applied to stored out-of-sample rows, for any ε and τ, without refitting."""

import uuid
from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from core import conformal as cp
from core.conformal import DEFAULT_EPSILON, DEFAULT_TAU
from core.metrics.classification import compute_auc, compute_macro_f1
from core.metrics.intervals import Estimate, compute_bootstrap_weights, estimate_proportion, summarize_bootstrap
from core.sequential.evaluation.gate import EPSILON_GRID, decode_gate_decisions
from core.sequential.model.out_of_sample import NO_MASKS, OutOfSamplePredictions
from core.sequential.training.groups import GROUP_COLUMN
from core.system.arrays import BoolArray, FloatArray, IntArray


@dataclass(frozen=True)
class RetentionRule:
    """Determines which patients stay at stage 1."""

    epsilon: float = DEFAULT_EPSILON
    tau: int = DEFAULT_TAU
    gate: bool = False
    error_target: float | None = None
    """Learn-then-Test: if set, retain the patients for whom this error rate is certified, regardless of set size."""


class Variant:
    """The rows of one learner, score, calibration and input set, as arrays. Dictionaries are keyed by stage number."""

    def __init__(self, rows: pd.DataFrame, classes: tuple[str, ...]) -> None:
        self.rows, self.classes = rows.reset_index(drop=True), classes
        self.patient_codes: IntArray = pd.factorize(rows["patient_id"], sort=True)[0]
        self.labels = self.encode_column("outcome")
        self.stage1_predictions = self.encode_column("stage1_prediction")
        self.stage2_predictions = self.encode_column("stage2_prediction")
        self.p_values = {1: self._get_class_columns("p_"), 2: self._get_class_columns("stage2_p_")}
        self.probabilities = {stage: self._get_class_columns(f"stage{stage}_prob_") for stage in (1, 2)}
        self.cache_key = uuid.uuid4().hex
        self.split_indices: list[IntArray] = list(self.rows.groupby("split").indices.values())
        if self.is_grouped:
            # Each patient was tested once, so metrics are over all of them rather than averaged over cohorts.
            self.split_indices = [np.arange(len(rows))]

    @property
    def is_grouped(self) -> bool:
        return GROUP_COLUMN in self.rows

    @property
    def has_gate(self) -> bool:
        """Whether a rule with `gate` can be applied."""
        return self.is_grouped or self.has_column("gate_open")

    def encode_column(self, column: str) -> IntArray:
        """Return a column of class names as class indices."""
        return pd.Categorical(self.rows[column], self.classes).codes.astype(int)

    def has_column(self, column: str) -> bool:
        return column in self.rows and bool(self.rows[column].notna().all())

    def get_prediction_sets(self, stage: int, epsilon: float) -> BoolArray:
        return cp.prediction_sets(self.p_values[stage], epsilon)

    def get_covered_mask(self, stage: int, epsilon: float) -> BoolArray:
        return cp.is_covered(self.get_prediction_sets(stage, epsilon), self.labels)

    def get_retained_mask(self, rule: RetentionRule) -> BoolArray:
        if rule.error_target is not None:
            return self.rows["certified_error"].to_numpy() <= rule.error_target
        retained = cp.is_retained(self.get_prediction_sets(1, rule.epsilon), rule.tau)
        if rule.gate and self.is_grouped and not self.has_column("gate_open"):
            return self._apply_gate_of_other_groups(retained, rule)
        if rule.gate:
            return retained & decode_gate_decisions(self.rows["gate_open"], rule.epsilon, rule.tau)
        return retained

    def get_final_predictions(self, rule: RetentionRule) -> IntArray:
        return np.where(self.get_retained_mask(rule), self.stage1_predictions, self.stage2_predictions)

    def apply_rule(self, rule: RetentionRule) -> pd.DataFrame:
        """Return the rows for export, with the rule's settings and decisions as extra columns."""
        names = np.array(self.classes)
        return self.rows.drop(columns="gate_open", errors="ignore").assign(
            epsilon=rule.epsilon,
            tau=rule.tau,
            gate=rule.gate,
            error_target=rule.error_target,
            stage1_set=[";".join(names[in_set]) for in_set in self.get_prediction_sets(1, rule.epsilon)],
            kept=self.get_retained_mask(rule),
            final_prediction=names[self.get_final_predictions(rule)],
        )

    def estimate_proportion(self, hits: BoolArray, among: BoolArray | None = None) -> Estimate:
        return estimate_proportion(hits, np.ones_like(hits) if among is None else among, self.patient_codes)

    def estimate_macro_f1(self, predictions: IntArray) -> Estimate:
        return self._average_over_splits(
            lambda rows, weights: compute_macro_f1(self.labels[rows], predictions[rows], len(self.classes), weights)
        )

    def estimate_auc(self, stage: int) -> Estimate:
        """Return the AUC of the first class (pCR, if present) against the others."""
        y_true, probabilities = self.labels == 0, self.probabilities[stage][:, 0]
        return self._average_over_splits(lambda rows, weights: compute_auc(y_true[rows], probabilities[rows], weights))

    def compute_trade_off(self, rule: RetentionRule) -> pd.DataFrame:
        """Return the referred proportion and final accuracy of `rule` at each ε of EPSILON_GRID."""
        points = []
        for epsilon in EPSILON_GRID:
            retained = self.get_retained_mask(replace(rule, epsilon=epsilon, error_target=None))
            is_correct = np.where(retained, self.stage1_predictions, self.stage2_predictions) == self.labels
            points.append((epsilon, 1 - retained.mean(), is_correct.mean()))
        return pd.DataFrame(points, columns=["epsilon", "referred", "accuracy"])

    def find_rule_for_budget(self, max_referred: float, gate: bool) -> RetentionRule | None:
        """Return the most accurate rule that refers at most `max_referred`. Its accuracy here is optimistic."""
        candidates = pd.concat(
            self.compute_trade_off(RetentionRule(tau=tau, gate=gate)).assign(tau=tau)
            for tau in range(1, len(self.classes) + 1)
        )
        candidates = candidates[candidates["referred"] <= max_referred + 1e-9]
        if candidates.empty:
            return None
        best = candidates.sort_values(["accuracy", "tau", "epsilon"], ascending=[False, True, True]).iloc[0]
        return RetentionRule(float(best["epsilon"]), int(best["tau"]), gate)

    def _apply_gate_of_other_groups(self, retained: BoolArray, rule: RetentionRule) -> BoolArray:
        """Decide each group's gate from the rows of the other groups."""
        groups, retained = self.rows["split"].to_numpy(), retained.copy()
        for group, label in set(zip(groups[retained], self.stage1_predictions[retained], strict=True)):
            others = groups != group
            out_of_sample = OutOfSamplePredictions(
                NO_MASKS,
                np.zeros(others.sum(), dtype=int),
                self.patient_codes[others],
                self.labels[others],
                self.p_values[1][others],
                self.stage1_predictions[others],
            )
            if not out_of_sample.is_gate_open((), label, rule.epsilon, rule.tau):
                retained &= others | (self.stage1_predictions != label)
        return retained

    def _get_class_columns(self, prefix: str) -> FloatArray:
        return self.rows[[prefix + name for name in self.classes]].to_numpy(float)

    def _average_over_splits(self, metric: Callable[[IntArray, FloatArray], FloatArray]) -> Estimate:
        """Average `metric(rows, weights)` over splits, with each bootstrap resample shared by all splits."""
        patient_count = int(self.patient_codes.max()) + 1
        by_split = [
            metric(rows, compute_bootstrap_weights(self.patient_codes[rows], patient_count))
            for rows in self.split_indices
        ]
        return summarize_bootstrap(np.ma.masked_invalid(by_split).mean(axis=0).filled(np.nan))
