from dataclasses import replace

import numpy as np
import pytest

from core.mil.data.folds import create_nested_splits
from core.system.errors import InputError
from tests.support.slide_cohorts import create_cohort, generate_bags


@pytest.mark.parametrize("group_count", [None, 3, 11])
def test_folds_partition_patients_without_splitting_groups(group_count, tmp_path):
    cohort = create_cohort(tmp_path, generate_bags(44, group_count=group_count))
    splits = create_nested_splits(cohort, 5, 4, seed=1)
    assert sorted(np.concatenate([split.test_indices for split in splits])) == list(range(44))
    for split in splits:
        folds = [split.test_indices, *split.validation_folds]
        assert sorted(np.concatenate(folds)) == list(range(44))
        assert sum(len(set(cohort.groups[fold])) for fold in folds) == (group_count or 44)
        assert all(abs(cohort.labels[fold].sum() - len(fold) / 2) <= 1 for fold in folds)


@pytest.mark.parametrize("fold_count", [2, 5, 20])
def test_smallest_cohort_with_rare_strata_has_both_classes_in_training(fold_count, tmp_path):
    cohort = create_cohort(tmp_path, generate_bags(10))
    cohort = replace(cohort, strata=np.array([1, 0, 2, 0, 3, 0, 3, 0, 3, 0]))
    for split in create_nested_splits(cohort, fold_count, fold_count, seed=0):
        for fold in split.validation_folds:
            assert set(cohort.labels[np.setdiff1d(split.training_indices, fold)]) == {0, 1}


def test_class_confined_to_one_group_is_rejected(tmp_path):
    bags = [replace(bag, group="A" if bag.label else f"B{index % 6}") for index, bag in enumerate(generate_bags(24))]
    with pytest.raises(InputError, match="so few groups"):
        create_nested_splits(create_cohort(tmp_path, bags), 3, 2, seed=0)
