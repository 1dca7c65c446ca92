from dataclasses import replace

import numpy as np
import pytest
from sklearn.decomposition import PCA

from core.mil.data import projection
from tests.support.slide_cohorts import FEATURE_COUNT, create_cohort, generate_bags


def test_projection_matches_exact_pca(tmp_path, monkeypatch):
    monkeypatch.setattr(projection, "MAX_COMPONENTS", 4)
    bags = [replace(bag, features=bag.features * np.geomspace(8, 1, FEATURE_COUNT) + 5) for bag in generate_bags(20)]
    cohort, tiles = create_cohort(tmp_path, bags), np.concatenate([bag.features for bag in bags]).astype(np.float32)
    fitted = projection.fit_projection(
        cohort.feature_paths, cohort.tile_counts, FEATURE_COUNT, np.random.default_rng(0)
    )
    expected = PCA(4, svd_solver="full").fit_transform(tiles)
    assert abs(fitted.transform_bag([tiles]).tiles) == pytest.approx(abs(expected) / expected.std(), abs=0.01)
    residual_variance = tiles.var(axis=0).sum() - expected.var(axis=0).sum()
    assert fitted.variances[-1] == pytest.approx(residual_variance, rel=0.01)
