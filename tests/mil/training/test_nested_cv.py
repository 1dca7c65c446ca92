from dataclasses import replace

import pytest

from core.jobs import ExecutionOptions
from core.mil.data.folds import create_nested_splits
from core.mil.networks.weights_codec import encode_ensembles
from core.mil.training.nested_cv import run_nested_cv
from tests.support.slide_cohorts import FAST_CONFIG, create_cohort, generate_bags


@pytest.mark.parametrize(("selection", "member_count"), [("NCV", 1), ("NBFCV", 2)])
def test_fold_model_is_independent_of_test_patients(selection, member_count, tmp_path):
    config = replace(FAST_CONFIG, selection=selection, trial_count=2, max_epochs=2, sample_size=20)
    bags = generate_bags(30)
    cohort = create_cohort(tmp_path / "original", bags)
    split = create_nested_splits(cohort, 3, 2, seed=0)[0]
    for index in split.test_indices:
        bags[index] = replace(bags[index], features=bags[index].features[:7] * 50, label=1 - bags[index].label)
    [original], [altered] = (
        run_nested_cv(variant, ["CONAN-c"], config, tmp_path, ExecutionOptions(), splits=[split])
        for variant in (cohort, create_cohort(tmp_path / "altered", bags))
    )
    assert original.directory != altered.directory
    ensemble = original.load_ensemble("CONAN-c")
    assert len(ensemble.networks) == member_count
    assert encode_ensembles([ensemble]) == encode_ensembles([altered.load_ensemble("CONAN-c")])
