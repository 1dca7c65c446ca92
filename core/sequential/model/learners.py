"""The three class-weighted learners. Fitted state is plain arrays, so storing it needs no pickle."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, ClassVar, Self

import numpy as np

from core.metrics.probability_calibration import softmax
from core.system.arrays import FloatArray, IntArray

type Hyperparameters = Mapping[str, Any]


@dataclass(frozen=True, eq=False)
class LogisticLearner:
    output_unit: ClassVar[str] = "log-odds"
    weights: FloatArray
    intercepts: FloatArray
    column_means: FloatArray

    @classmethod
    def fit(cls, x: FloatArray, y: IntArray, hyperparameters: Hyperparameters, seed: int) -> Self:
        from sklearn.linear_model import LogisticRegression

        # The search grids use C, the inverse of scikit-learn's alpha.
        fitted = LogisticRegression(alpha=1 / hyperparameters["C"], class_weight="balanced", max_iter=2000).fit(x, y)
        # A binary fit has one row of coefficients, which is split symmetrically between the two classes.
        to_classes = np.array([[-0.5], [0.5]]) if len(fitted.coef_) == 1 else np.eye(len(fitted.coef_))
        return cls((to_classes @ fitted.coef_).T, to_classes @ fitted.intercept_, x.mean(axis=0))

    def predict_output(self, x: FloatArray) -> FloatArray:
        """Return [rows, classes] in `output_unit`: the quantity that SHAP values add up to."""
        return x @ self.weights + self.intercepts

    def predict_proba(self, x: FloatArray) -> FloatArray:
        return softmax(self.predict_output(x))

    def compute_shap_values(self, x: FloatArray) -> tuple[FloatArray, FloatArray]:
        """Return contributions [rows, columns, classes] and base values [classes]."""
        return (x - self.column_means)[:, :, None] * self.weights, self.predict_output(self.column_means)

    def truncate_ensemble(self, tree_count: int | None) -> Self:
        return self


@dataclass(frozen=True, eq=False)
class ForestLearner:
    """The nodes of all trees, concatenated. Both children of a leaf are the leaf itself."""

    output_unit: ClassVar[str] = "share of votes"
    roots: IntArray
    left: IntArray
    right: IntArray
    split_columns: IntArray
    thresholds: FloatArray
    votes: FloatArray
    node_weights: FloatArray

    @classmethod
    def fit(cls, x: FloatArray, y: IntArray, hyperparameters: Hyperparameters, seed: int) -> Self:
        from sklearn.ensemble import RandomForestClassifier

        forest = RandomForestClassifier(
            hyperparameters["trees"],
            max_depth=hyperparameters["max_depth"],
            min_samples_leaf=hyperparameters["min_samples_leaf"],
            class_weight="balanced",
            random_state=seed,
        )
        trees = [estimator.tree_ for estimator in forest.fit(x, y).estimators_]
        node_counts = [tree.node_count for tree in trees]
        roots = np.cumsum([0, *node_counts[:-1]])

        def concatenate_nodes(attribute: str) -> Any:
            return np.concatenate([getattr(tree, attribute) for tree in trees])

        is_leaf = concatenate_nodes("children_left") < 0
        left, right = (
            np.where(is_leaf, np.arange(len(is_leaf)), concatenate_nodes(side) + np.repeat(roots, node_counts))
            for side in ("children_left", "children_right")
        )
        return cls(
            roots,
            left,
            right,
            split_columns=np.where(is_leaf, 0, concatenate_nodes("feature")),
            thresholds=concatenate_nodes("threshold"),
            votes=concatenate_nodes("value")[:, 0],
            node_weights=concatenate_nodes("weighted_n_node_samples"),
        )

    def predict_output(self, x: FloatArray) -> FloatArray:
        x, rows = x.astype(np.float32), np.arange(len(x))
        nodes = np.repeat(self.roots[:, None], len(x), axis=1)
        while True:
            goes_left = x[rows, self.split_columns[nodes]] <= self.thresholds[nodes]
            children = np.where(goes_left, self.left[nodes], self.right[nodes])
            if (children == nodes).all():
                return self.votes[nodes].mean(axis=0)
            nodes = children

    predict_proba = predict_output

    def compute_shap_values(self, x: FloatArray) -> tuple[FloatArray, FloatArray]:
        import shap

        trees = []
        for start, end in zip(self.roots, [*self.roots[1:], len(self.left)], strict=True):
            is_leaf = self.left[start:end] == np.arange(start, end)
            left, right = (np.where(is_leaf, -1, side[start:end] - start) for side in (self.left, self.right))
            trees.append(
                {
                    "children_left": left,
                    "children_right": right,
                    "children_default": left,
                    "features": np.where(is_leaf, -1, self.split_columns[start:end]),
                    "thresholds": self.thresholds[start:end],
                    "values": self.votes[start:end] / len(self.roots),
                    "node_sample_weight": self.node_weights[start:end],
                }
            )
        explainer = shap.TreeExplainer({"trees": trees, "input_dtype": np.float32})
        return explainer.shap_values(x.astype(np.float32)), explainer.expected_value

    def truncate_ensemble(self, tree_count: int | None) -> Self:
        """Return the forest that the same seed gives with `tree_count` trees."""
        return replace(self, roots=self.roots[:tree_count])


@dataclass(frozen=True, eq=False)
class BoostedLearner:
    output_unit: ClassVar[str] = "log-odds"
    ubjson: IntArray
    """The bytes of XGBoost's stable model format."""
    round_count: int

    @classmethod
    def fit(cls, x: FloatArray, y: IntArray, hyperparameters: Hyperparameters, seed: int) -> Self:
        import xgboost

        class_counts = np.bincount(y)
        parameters = {
            "objective": "multi:softprob",
            "num_class": len(class_counts),
            "max_depth": hyperparameters["max_depth"],
            "learning_rate": hyperparameters["learning_rate"],
            # With a few hundred rows, exact splits are faster than histograms.
            "tree_method": "exact",
            "nthread": 1,
            "seed": seed,
        }
        matrix = xgboost.DMatrix(x, y, weight=len(y) / (len(class_counts) * class_counts[y]), nthread=1)
        booster = xgboost.train(parameters, matrix, hyperparameters["trees"])
        return cls(np.frombuffer(booster.save_raw("ubj"), np.uint8), hyperparameters["trees"])

    @cached_property
    def _booster(self) -> Any:
        import xgboost

        return xgboost.Booster({"nthread": 1}, model_file=bytearray(self.ubjson.tobytes()))

    def predict_output(self, x: FloatArray) -> FloatArray:
        margins = self._booster.inplace_predict(x, iteration_range=(0, self.round_count), predict_type="margin")
        return margins.astype(float)

    def predict_proba(self, x: FloatArray) -> FloatArray:
        return softmax(self.predict_output(x))

    def compute_shap_values(self, x: FloatArray) -> tuple[FloatArray, FloatArray]:
        import xgboost

        values = self._booster.predict(xgboost.DMatrix(x), pred_contribs=True, iteration_range=(0, self.round_count))
        return values[:, :, :-1].transpose(0, 2, 1).astype(float), values[0, :, -1].astype(float)

    def truncate_ensemble(self, tree_count: int | None) -> Self:
        return replace(self, round_count=tree_count or self.round_count)


type Learner = LogisticLearner | ForestLearner | BoostedLearner
LEARNERS: dict[str, type[Learner]] = {"logistic": LogisticLearner, "forest": ForestLearner, "xgboost": BoostedLearner}
