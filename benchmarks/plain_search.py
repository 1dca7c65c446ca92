"""The baseline for the paper's search: a scikit-learn Pipeline with a randomized search.

RandomizedSearchCV is ParameterSampler feeding the same engine as GridSearchCV; they are separate here
so that both sides get the same candidates.
"""

from functools import partial

import numpy as np
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.compose import ColumnTransformer
from sklearn.ensemble import RandomForestClassifier
from sklearn.feature_selection import SelectKBest, mutual_info_classif
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV, ParameterSampler, StratifiedKFold
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler
from sklearn.utils.class_weight import compute_sample_weight
from xgboost import XGBClassifier

from core.sequential.training.paper_preprocessing import CANDIDATE_COUNT, GRIDS, MAX_CORRELATION
from core.sequential.training.search import SEARCH_FOLD_COUNT


class DropCorrelated(TransformerMixin, BaseEstimator):
    def fit(self, x, y=None):
        nonconstant = np.flatnonzero(np.ptp(x, axis=0) > 0)
        correlation = np.abs(np.corrcoef(x[:, nonconstant], rowvar=False))
        self.selected_ = nonconstant[~np.triu(correlation > MAX_CORRELATION, k=1).any(axis=0)]
        return self

    def transform(self, x):
        return x[:, self.selected_]


class BalancedXGB(XGBClassifier):
    def fit(self, x, y):
        return super().fit(x, y, sample_weight=compute_sample_weight("balanced", y))


def build_plain_matrix(inputs, fields):
    return np.column_stack([inputs.features, *(inputs.get_column(name) for name in fields)])


def run_plain_search(sample, fields, learner, seed, candidate_count=CANDIDATE_COUNT, memory=None):
    """Return the fitted search, and the best candidate with the parameter names of GRIDS."""
    width, levels = sample.inputs.features.shape[1], sample.inputs.encoding.levels

    def build_numeric_steps():
        return [SimpleImputer(strategy="median", keep_empty_features=True), StandardScaler()]

    def build_categorical_steps():
        encoder = OneHotEncoder(handle_unknown="ignore", sparse_output=False)
        return [SimpleImputer(strategy="constant", fill_value=-1), encoder]

    transformers = [("features", make_pipeline(*build_numeric_steps(), DropCorrelated()), slice(0, width))] + [
        (
            name,
            make_pipeline(*(build_categorical_steps() if name in levels else build_numeric_steps())),
            [width + index],
        )
        for index, name in enumerate(fields)
    ]
    model = {
        "logistic": LogisticRegression(class_weight="balanced", max_iter=2000),
        "forest": RandomForestClassifier(class_weight="balanced", random_state=seed),
        "xgboost": BalancedXGB(tree_method="exact", n_jobs=1, random_state=seed),
    }[learner]
    steps = [
        ("prepare", ColumnTransformer(transformers)),
        ("select", SelectKBest(partial(mutual_info_classif, random_state=seed))),
        ("model", model),
    ]
    names = {name: f"model__{name}" for name in GRIDS[learner]} | {"k": "select__k", "trees": "model__n_estimators"}
    names["C"] = "model__alpha"  # alpha = 1 / C
    # Sampled under our names and then renamed, since the draw depends on how the names sort.
    grid = list(ParameterSampler(GRIDS[learner], candidate_count, random_state=seed))
    candidates = [
        {names[name]: [1 / value if name == "C" else value] for name, value in entry.items()} for entry in grid
    ]
    folds = StratifiedKFold(SEARCH_FOLD_COUNT, shuffle=True, random_state=seed)
    search = GridSearchCV(Pipeline(steps, memory=memory), candidates, scoring="f1_macro", cv=folds)
    search.fit(build_plain_matrix(sample.inputs, fields), sample.labels)
    return search, grid[search.best_index_]
