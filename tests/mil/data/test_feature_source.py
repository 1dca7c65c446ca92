import h5py
import numpy as np
import pytest
import torch

from core.mil.data.cohort import load_cohort
from core.mil.data.labels import read_labels
from core.slides import write_features
from core.system.errors import InputError

FEATURES, COORDS = np.ones((3, 4), np.float32), np.zeros((3, 2))


def load_written_cohort(directory, write_file, values):
    """Call `write_file(path, value)` for 12 patients, cycling through `values`."""
    (directory / "labels.csv").write_text("slide,patient_id,label\n" + "".join(f"{i},{i},{i % 2}\n" for i in range(12)))
    for index in range(12):
        write_file(directory / f"{index}.h5", values[index % len(values)])
    return load_cohort(read_labels(directory / "labels.csv"), directory)


def write_stamp_file(path, extractor):
    with h5py.File(path, "w") as file:
        file["feats"], file.attrs["extractor"] = FEATURES, extractor


def write_native_file(path, is_profile_applied):
    write_features(path, FEATURES, COORDS, encoder="net", is_profile_applied=bool(is_profile_applied))
    if is_profile_applied is None:
        with h5py.File(path, "r+") as file:
            del file.attrs["icc_profile_applied"]


def test_stamp_code_hash_is_not_part_of_encoder_name(tmp_path):
    assert len(load_written_cohort(tmp_path, write_stamp_file, ["uni-dab38abe", "uni", "uni-0123abcd"]).labels) == 12
    with pytest.raises(InputError, match=r"different encoders \(uni-dab38abe and uni2\)"):
        load_written_cohort(tmp_path, write_stamp_file, ["None", "uni-dab38abe", "uni2"])


def test_released_features_are_not_mixed_with_colour_converted_ones(tmp_path):
    assert load_written_cohort(tmp_path, write_native_file, [False, True]).source.is_profile_applied is True
    assert load_written_cohort(tmp_path, write_native_file, [False, None]).source.is_profile_applied is None
    with pytest.raises(InputError, match="ICC colour profile"):
        load_written_cohort(tmp_path, write_native_file, [False, True, None])


def test_cohort_of_torch_bags_is_loaded(tmp_path):
    cohort = load_written_cohort(
        tmp_path, lambda path, bag: torch.save(bag, path.with_suffix(".pt")), [torch.ones(3, 4)]
    )
    assert (cohort.source.layout, cohort.tile_counts.sum()) == ("torch", 36)
