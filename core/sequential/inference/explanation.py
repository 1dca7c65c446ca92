"""SHAP contributions with readable labels. With the base value, they sum to the learner's output."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from core.clinical import FIELD_SPECS, format_reported_value, format_value
from core.clinical.feature_blocks import is_radiomic_name
from core.clinical.field_spec import FieldValues, is_missing
from core.clinical.model_fields import get_field_label, is_site_field
from core.clinical.patient_table import PatientTable, to_field_columns
from core.sequential.inference.feature_names import format_feature_name
from core.sequential.inference.pooled_contributions import compute_pooled_contributions
from core.sequential.inference.result import PatientResult
from core.sequential.model.inputs import RECEPTORS, SUBTYPE_FIELDS, Inputs
from core.sequential.model.learners import LogisticLearner
from core.sequential.model.pooled.stage import PooledStage
from core.sequential.model.stage import Predictor, Stage
from core.sequential.model.two_stage import TwoStageModel
from core.system.arrays import FloatArray

if TYPE_CHECKING:
    import pandas as pd

MAX_NAMED_FEATURES = 5
_MIN_NAMED_PROPORTION = 0.02
"""Of the largest contribution. Naming a smaller feature would overstate its importance."""
_ALL_FEATURES_LABEL = "MRI features together"
_LOG_ODDS, _SCORE = "log-odds", "score"


@dataclass(frozen=True)
class Contribution:
    label: str
    value: str
    """The patient's value as text; empty for a group of features."""
    amount: float

    def __str__(self) -> str:
        if not self.value:
            return self.label
        return self.value if self.value.startswith(self.label) else f"{self.label}: {self.value}"


@dataclass(frozen=True)
class Explanation:
    """Contributions to one stage's output for one outcome, largest first. `to_json` is stored with cases."""

    stage: int
    outcome: str
    unit: str
    base: float
    output: float
    contributions: tuple[Contribution, ...]

    def to_json(self) -> dict[str, Any]:
        return {
            "stage": self.stage,
            "outcome": self.outcome,
            "unit": self.unit,
            "base": self.base,
            "output": self.output,
            "contributions": [
                {"label": item.label, "value": item.value, "amount": item.amount} for item in self.contributions
            ],
        }

    @classmethod
    def from_json(cls, stored: Mapping[str, Any]) -> Explanation:
        contributions = (Contribution(item["label"], item["value"], item["amount"]) for item in stored["contributions"])
        return cls(
            stored["stage"], stored["outcome"], stored["unit"], stored["base"], stored["output"], tuple(contributions)
        )


def get_explainable_outcomes(model: TwoStageModel) -> list[str]:
    """Return the classes with a learner output of their own, which excludes any merged from several."""
    if isinstance(model.stage1, PooledStage):
        return [model.classes[0]]
    mapping = model.stage1.predictors[0].predictor.class_mapping
    return [name for label, name in enumerate(model.classes) if mapping is None or (mapping == label).sum() == 1]


def explain(
    patient: PatientTable, model: TwoStageModel, result: PatientResult, outcome: str | None = None
) -> Explanation | None:
    """Explain the last stage of `result` for a one-row table. `outcome` defaults to the best fit."""
    return explain_all(patient, model, [result], outcome)[0]


def explain_all(
    table: PatientTable, model: TwoStageModel, results: Sequence[PatientResult], outcome: str | None = None
) -> list[Explanation | None]:
    """Return `explain` for every row, batching the rows that share a stage and an outcome."""
    outcomes, batches = get_explainable_outcomes(model), defaultdict(list)
    for index, result in enumerate(results):
        if last_stage := result.stage2 or result.stage1:
            target = outcome or (last_stage.best_fit if last_stage.best_fit in outcomes else outcomes[0])
            batches[2 if result.stage2 else 1, target].append(index)

    inputs = model.encode_table(table)
    site_values = {name: inputs.get_column(name) for name in filter(is_site_field, model.stage2_fields)}
    columns = to_field_columns(table.fields) | {name: values.tolist() for name, values in site_values.items()}
    explanations: list[Explanation | None] = [None] * len(results)
    for (stage_number, target), indices in batches.items():
        stage, batch = model.stage2 if stage_number == 2 else model.stage1, inputs[np.array(indices)]
        if isinstance(stage, PooledStage):
            target, label, unit = outcomes[0], 0, _LOG_ODDS
        else:
            if not stage.final_predictor:
                batch, _ = stage.mask_inputs(batch)
            predictor, label = _get_predictors(stage)[0], model.classes.index(target)
            if predictor.class_mapping is not None:
                label = int(np.argmax(predictor.class_mapping == label))
            unit = _get_unit(predictor, len(model.classes))
        amounts, base = _compute_stage_contributions(stage, batch, model.feature_names, label)
        outputs = base + amounts.to_numpy().sum(axis=1)
        labeller = _ContributionLabeller(amounts.columns.tolist(), model.feature_names)
        for index, row, output in zip(indices, amounts.to_numpy(), outputs.tolist(), strict=True):
            fields = {name: column[index] for name, column in columns.items()}
            contributions = labeller.label_row(row, fields, inputs.features[index])
            explanations[index] = Explanation(stage_number, target, unit, base, output, contributions)
    return explanations


def compute_global_importance(
    stage: Stage | PooledStage, inputs: Inputs, feature_names: Sequence[str], class_count: int
) -> dict[str, float]:
    """Return mean absolute contributions over patients and classes, with the radiomic features as one group."""
    import pandas as pd

    by_class = []
    for label in range(class_count):
        amounts, _ = _compute_stage_contributions(stage, inputs, feature_names, label)
        groups = [_get_importance_label(kind, name) for kind, name in amounts]
        by_class.append(amounts.T.groupby(np.array(groups)).sum().abs().mean(axis=1))
    return pd.concat(by_class, axis=1).mean(axis=1).sort_values(ascending=False).round(5).to_dict()


def _get_importance_label(kind: str, name: str) -> str:
    if kind == "field":
        return get_field_label(name)
    return _ALL_FEATURES_LABEL if is_radiomic_name(name) else name


def _get_unit(predictor: Predictor, class_count: int) -> str:
    """A softmax input is the log-odds only when there are two classes and the other input is subtracted."""
    is_binary = class_count == 2 and predictor.class_mapping is None
    return _SCORE if predictor.learner.output_unit == _LOG_ODDS and not is_binary else predictor.learner.output_unit


def _get_field_group(name: str) -> str:
    """Return the field under which a contribution is shown.

    Collinear terms get arbitrary parts of their joint effect, even with opposite signs, so only the sum is shown.
    """
    parent = name if is_site_field(name) else FIELD_SPECS[name].detail_of or name
    return "subtype" if parent in SUBTYPE_FIELDS else parent


def _label_field(name: str, fields: Mapping[Any, Any], amount: float) -> Contribution:
    if is_site_field(name):
        return Contribution(get_field_label(name), "unknown" if np.isnan(fields[name]) else f"{fields[name]:g}", amount)
    if name != "subtype":
        value = format_reported_value(name, fields) if name == "cn" else format_value(name, fields[name])
        return Contribution(FIELD_SPECS[name].label, value, amount)
    if is_missing(fields["subtype"]):
        names = ("hr", "her2") if is_missing(fields["er"]) and is_missing(fields["pr"]) else RECEPTORS
        statuses = [f"{item.upper()} {fields[item]}" for item in names if not is_missing(fields[item])]
        value = ", ".join(statuses) or format_value(name, None)
    elif {fields["er"], fields["pr"]} == {"positive", "negative"}:
        value = f"{fields['subtype']} (ER {fields['er']}, PR {fields['pr']})"
    else:
        value = fields["subtype"]
    return Contribution("Receptors", value, amount)


def _get_predictors(stage: Stage) -> list[Predictor]:
    return [stage.final_predictor] if stage.final_predictor else [fold.predictor for fold in stage.predictors]


class _ContributionLabeller:
    """Labels the rows of one `_compute_stage_contributions` frame, whose columns are `sources`."""

    def __init__(self, sources: Sequence[tuple[str, str]], feature_names: Sequence[str]) -> None:
        self._sources = sources
        self._field_groups = {
            index: _get_field_group(name) for index, (kind, name) in enumerate(sources) if kind == "field"
        }
        self._feature_columns = np.flatnonzero([kind != "field" for kind, _ in sources])
        self._is_radiomic = np.array([is_radiomic_name(name) for _, name in sources])
        self._feature_indices = {name: index for index, name in enumerate(feature_names)}

    def label_row(self, amounts: FloatArray, fields: FieldValues, features: FloatArray) -> tuple[Contribution, ...]:
        """Return every field, the leading features, and the remaining features as one group; largest first."""
        by_group: defaultdict[str, float] = defaultdict(float)
        for column, group in self._field_groups.items():
            by_group[group] += amounts.item(column)
        contributions = [_label_field(name, fields, amount) for name, amount in by_group.items()]
        if len(self._feature_columns):
            contributions += self._label_features(amounts, features)
        return tuple(sorted(contributions, key=lambda contribution: -abs(contribution.amount)))

    def _label_features(self, amounts: FloatArray, features: FloatArray) -> Iterator[Contribution]:
        magnitudes = np.abs(amounts)
        ranked = self._feature_columns[np.argsort(-magnitudes[self._feature_columns], kind="stable")]
        threshold = _MIN_NAMED_PROPORTION * magnitudes.max()
        leading = [column for column in ranked[:MAX_NAMED_FEATURES].tolist() if magnitudes[column] >= threshold]
        for column in leading:
            (kind, name), amount = self._sources[column], amounts.item(column)
            if kind == "component":
                pattern = "MRI pattern" if self._is_radiomic[column] else "Pattern"
                yield Contribution(f"{pattern} led by {format_feature_name(name)}", "", amount)
            else:
                value = features.item(self._feature_indices[name])
                yield Contribution(
                    format_feature_name(name), "unknown" if is_missing(value) else f"{value:.3g}", amount
                )
        if len(remaining := ranked[len(leading) :]):
            if self._is_radiomic[remaining].all():
                label = "Other MRI features together" if leading else _ALL_FEATURES_LABEL
            else:
                label = "Other measurements together" if leading else "Measurements together"
            yield Contribution(label, "", sum(amounts[remaining].tolist()))


def _compute_stage_contributions(
    stage: Stage | PooledStage, inputs: Inputs, feature_names: Sequence[str], label: int
) -> tuple[pd.DataFrame, float]:
    """Return contributions averaged over the stage's predictors, and the base value.

    Columns are (kind, name), where kind is field, feature, or component (named by its leading feature).
    """
    import pandas as pd

    if isinstance(stage, PooledStage):
        return compute_pooled_contributions(stage, inputs, feature_names)
    parts = [_compute_contributions(predictor, inputs, feature_names, label) for predictor in _get_predictors(stage)]
    amounts = pd.concat([amounts for amounts, _ in parts], axis=1).T.groupby(level=[0, 1]).sum().T
    return amounts / len(parts), float(np.mean([base for _, base in parts]))


def _compute_contributions(
    predictor: Predictor, inputs: Inputs, feature_names: Sequence[str], label: int
) -> tuple[pd.DataFrame, FloatArray]:
    import pandas as pd

    preprocessor, learner = predictor.preprocessor, predictor.learner
    values, base = learner.compute_shap_values(preprocessor.transform(inputs))
    # The weights that turn the learner's outputs, one for each class, into the output that is explained.
    contrast = np.eye(len(base))[label]
    if len(base) == 2 and learner.output_unit == _LOG_ODDS:
        contrast[1 - label] = -1
    width, projection = values.shape[1] - len(preprocessor.terms), preprocessor.projection
    feature_amounts, term_amounts = values[:, :width] @ contrast, values[:, width:] @ contrast
    sources = [("feature", feature_names[index]) for index in preprocessor.feature_indices]
    if projection is not None and isinstance(learner, LogisticLearner):
        # The projection and the learner are both linear and centered, so per-feature contributions are exact.
        feature_amounts = preprocessor.scale_features(inputs) * (projection @ learner.weights[:width] @ contrast)
    elif projection is not None:
        sources = [
            ("feature" if np.count_nonzero(weights) == 1 else "component", sources[int(np.abs(weights).argmax())][1])
            for weights in projection.T
        ]
    columns = pd.MultiIndex.from_tuples([*sources, *(("field", term.field) for term in preprocessor.terms)])
    return pd.DataFrame(np.hstack([feature_amounts, term_amounts]), columns=columns), base @ contrast
