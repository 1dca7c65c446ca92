"""A model's predictions for local patients, compared with their outcomes."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from core import conformal as cp
from core.clinical import BINARY_OUTCOMES, PATHOLOGIC_OUTCOMES
from core.clinical.patient_table import PatientTable
from core.conformal import DEFAULT_EPSILON, DEFAULT_TAU
from core.metrics.classification import compute_auc, compute_macro_f1
from core.metrics.intervals import Estimate, compute_bootstrap_weights, estimate_proportion, summarize_bootstrap
from core.metrics.probability_calibration import fit_calibration_slopes
from core.sequential.inference.prediction import predict
from core.sequential.inference.result import PatientResult, ReferralReason, StageResult, get_class_label
from core.sequential.inference.row_checks import find_blocked_rows
from core.sequential.model.inputs import Sample
from core.sequential.model.on_treatment.scans import Scans, VisitColumns
from core.sequential.model.on_treatment.stage import LOCAL_COHORT, ScanTest, VisitModel
from core.sequential.model.two_stage import TwoStageModel
from core.sequential.training.cohort import harmonize_outcomes
from core.sequential.training.on_treatment import ScanSample, score_patients
from core.sequential.validation.overlap import Overlap, detect_overlap
from core.sequential.validation.subtype_baseline import assess_with_local_rates, assess_with_training_rates
from core.system.arrays import BoolArray, FloatArray, IntArray
from core.system.errors import InputError
from core.system.messages import format_list

MIN_VALIDATION_PATIENTS = 20
MAX_VALIDATION_PATIENTS = 20_000


@dataclass(frozen=True, eq=False)
class LocalCohort:
    """The patients whom a model can score and whose outcomes are comparable with its classes."""

    table: PatientTable
    classes: tuple[str, ...]
    labels: IntArray
    exclusion_notes: tuple[str, ...]

    @classmethod
    def from_table(cls, table: PatientTable, model: TwoStageModel) -> LocalCohort:
        if len(table) > MAX_VALIDATION_PATIENTS:
            raise InputError(
                f"At most {MAX_VALIDATION_PATIENTS:,} patients can be checked at once. Take a random sample."
            )
        outcomes, reasons = harmonize_outcomes(table, binary=model.classes == BINARY_OUTCOMES)
        classes = _find_common_classes(set(outcomes.dropna()), model.classes)
        blocked = find_blocked_rows(table, model.encode_table(table), model)
        reasons |= {index: problems[0] for index, problems in blocked.items()}
        usable = table.take(index for index in range(len(table)) if index not in reasons)
        notes = tuple(reasons[index] for index in sorted(reasons))
        if len(usable) < MIN_VALIDATION_PATIENTS:
            exclusions = f" {len(notes)} were left out. The first: {notes[0]}" if notes else ""
            raise InputError(
                f"{len(usable)} usable patients are too few to check a model: "
                f"at least {MIN_VALIDATION_PATIENTS} are needed.{exclusions}"
            )
        return cls(usable, classes, encode_outcomes(classes, usable.fields["outcome"].tolist()), notes)

    def build_scan_sample(self, model: TwoStageModel, columns: VisitColumns) -> ScanSample:
        sample = Sample(model.encode_table(self.table), self.labels, len(self.classes))
        return ScanSample(sample, Scans.from_table(self.table, columns, model.stage3.blocks if model.stage3 else ()))


def encode_outcomes(classes: tuple[str, ...], names: Sequence[str]) -> IntArray:
    """Return indices into `classes`. If those are binary, any name other than pCR counts as residual disease."""
    return np.array([classes.index(name if name in classes else "residual") for name in names], dtype=int)


def _find_common_classes(recorded: set[str], model_classes: tuple[str, ...]) -> tuple[str, ...]:
    if recorded <= set(model_classes):
        return model_classes
    if recorded | set(model_classes) <= PATHOLOGIC_OUTCOMES and "pcr" in model_classes:
        return BINARY_OUTCOMES
    raise InputError(
        f"The cohort's outcomes ({format_list(sorted(recorded))}) are not the model's ({', '.join(model_classes)}). "
        'If the column says whether there was pCR, map it to pcr (--column "HEADING=pcr").'
    )


@dataclass(frozen=True, eq=False)
class StagePredictions:
    """One stage's results for the patients at `row_indices`, merged into the cohort's classes."""

    row_indices: IntArray
    labels: IntArray
    probabilities: FloatArray
    sets: BoolArray
    predictions: IntArray

    @classmethod
    def from_results(cls, results_by_row: dict[int, StageResult], cohort: LocalCohort) -> StagePredictions:
        results, row_indices = list(results_by_row.values()), np.array(list(results_by_row))
        names = list(results[0].probabilities)
        classes = min(cohort.classes, tuple(names), key=len)  # Stage 3 merges every class but the first.
        to_cohort_classes = np.eye(len(classes))[encode_outcomes(classes, names)]
        return cls(
            row_indices,
            np.minimum(cohort.labels[row_indices], len(classes) - 1),
            np.array([list(result.probabilities.values()) for result in results]) @ to_cohort_classes,
            np.array([[name in result.set for name in names] for result in results]) @ to_cohort_classes > 0,
            encode_outcomes(classes, [result.best_fit for result in results]),
        )

    @property
    def covered(self) -> BoolArray:
        return cp.is_covered(self.sets, self.labels)

    def select_patients(self, mask: BoolArray) -> StagePredictions:
        """`mask` is over the whole cohort."""
        rows = mask[self.row_indices]
        return StagePredictions(
            self.row_indices[rows], self.labels[rows], self.probabilities[rows], self.sets[rows], self.predictions[rows]
        )

    def estimate_proportion(self, hits: BoolArray, among: BoolArray | None = None) -> Estimate:
        return estimate_proportion(hits, np.ones_like(hits) if among is None else among, np.arange(len(hits)))

    @cached_property
    def metrics(self) -> dict[str, Estimate]:
        """Discrimination and calibration are measured for the first class (pCR, if present)."""
        y_true, probabilities, count = self.labels == 0, self.probabilities[:, 0], len(self.labels)
        weights = compute_bootstrap_weights(np.arange(count))
        base_rates = weights @ y_true / count
        base_rate_brier = np.where(base_rates % 1, base_rates * (1 - base_rates), np.nan)
        brier = weights @ (probabilities - y_true) ** 2 / count
        resampled = {
            "auc": compute_auc(y_true, probabilities, weights),
            "macro_f1": compute_macro_f1(self.labels, self.predictions, self.sets.shape[1], weights),
            "mean_probability": weights @ probabilities / count,
            "calibration_slope": fit_calibration_slopes(y_true, probabilities, weights),
            "brier": brier,
            "brier_skill": 1 - brier / base_rate_brier,
        }
        return {name: summarize_bootstrap(values) for name, values in resampled.items()} | {
            "observed": self.estimate_proportion(y_true),
            "coverage": self.estimate_proportion(self.covered),
            "settled": self.estimate_proportion(self.sets[:, 0] != self.sets[:, 1:].any(axis=1)),
            "single": self.estimate_proportion(self.sets.sum(axis=1) == 1),
        }


@dataclass(frozen=True, eq=False)
class Validation:
    model: TwoStageModel
    """The model before any recalibration."""
    cohort: LocalCohort
    results: list[PatientResult]
    epsilon: float
    recalibrated: bool = False
    """If True, each result comes from a copy of the model that was recalibrated without that patient."""

    @cached_property
    def stages(self) -> dict[int, StagePredictions]:
        """By stage number. Stage 2 covers the patients with pathology and stage 3 those with a later scan, if any."""
        by_stage: dict[int, dict[int, StageResult]] = {
            1: {index: result.stage1 for index, result in enumerate(self.results) if result.stage1},
            2: {index: result.stage2 for index, result in enumerate(self.results) if result.stage2},
            3: {index: result.stage3 for index, result in enumerate(self.results) if result.stage3},
        }
        return {stage: StagePredictions.from_results(rows, self.cohort) for stage, rows in by_stage.items() if rows}

    @property
    def metrics(self) -> dict[int, dict[str, Estimate]]:
        return {stage: predictions.metrics for stage, predictions in self.stages.items()}

    def get_retained_mask(self, *, gate: bool) -> BoolArray:
        """Return the patients who stay at stage 1. With `gate` False, only the set size counts."""
        reasons = {ReferralReason.RETAINED} if gate else {ReferralReason.RETAINED, ReferralReason.GATE}
        return np.array([result.referral_reason in reasons for result in self.results])

    @cached_property
    def subtype_baseline(self) -> StagePredictions | None:
        """Subtype alone on stage 2's patients, for the first class against the others."""
        table, labels = self.cohort.table, self.cohort.labels
        if 2 not in self.stages or table.fields["subtype"].isna().all():
            return None
        if self.recalibrated:
            assessment = assess_with_local_rates(table, labels)
        else:
            assessment = assess_with_training_rates(self.model, table)
        rows = self.stages[2].row_indices
        sets = cp.prediction_sets(assessment.p_values[rows], self.epsilon)
        return StagePredictions(
            rows, np.minimum(labels[rows], 1), assessment.probabilities[rows], sets, assessment.predictions[rows]
        )

    @cached_property
    def scan_tests(self) -> list[tuple[VisitModel, ScanTest]]:
        """Each of stage 3's models on all the patients who have its measures, whether or not they have a later scan."""
        if self.recalibrated or not (stage3 := self.model.stage3) or 3 not in self.stages:
            return []
        rows, probabilities = self.stages[2].row_indices, self.stages[2].probabilities[:, 0]
        patients = self.cohort.build_scan_sample(self.model, stage3.columns)[rows]
        return [
            (model, score_patients([(model, patients, probabilities)], LOCAL_COHORT, is_external=True))
            for model in stage3.models
            if patients.find_eligible(model.key).sum() >= MIN_VALIDATION_PATIENTS
        ]

    @cached_property
    def overlap(self) -> Overlap | None:
        """If set, the model has seen some of these patients, and the validation is not external."""
        return detect_overlap(self.model, self.cohort.table, self.cohort.labels, self.cohort.classes)

    @property
    def positive_class_label(self) -> str:
        return get_class_label(self.cohort.classes[0])


def validate(
    table: PatientTable, model: TwoStageModel, *, epsilon: float = DEFAULT_EPSILON, tau: int = DEFAULT_TAU
) -> Validation:
    """Score the usable patients of `table` with `predict`."""
    cohort = LocalCohort.from_table(table, model)
    return Validation(model, cohort, predict(cohort.table, model, epsilon=epsilon, tau=tau), epsilon)
