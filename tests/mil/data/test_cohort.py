import shutil

import h5py
import numpy as np
import pandas as pd
import pytest

from core.mil.data.cohort import load_cohort
from core.mil.data.labels import read_labels
from core.slides import write_features
from core.system.errors import InputError
from tests.support.slide_cohorts import FEATURE_COUNT, generate_bags, write_synthetic_cohort


def test_slides_are_pooled_by_patient_and_exclusions_are_listed(tmp_path):
    labels_path, directory = write_synthetic_cohort(tmp_path, generate_bags(16))
    rows = pd.read_csv(labels_path, dtype=str)
    rows.loc[2, "patient_id"] = rows.loc[0, "patient_id"]
    rows.loc[3, "slide"] = "scans\\bag-00003.svs"
    rows.loc[4, "label"] = ""
    rows.loc[5, "slide"] = "absent"
    (directory / "bag-00006.h5").write_bytes(b"truncated")
    rows.to_csv(labels_path, index=False)

    cohort = load_cohort(read_labels(labels_path), directory)
    assert (len(cohort.patient_ids), cohort.tile_counts[0], len(cohort.feature_paths[0])) == (12, 60, 2)
    reasons = dict(cohort.excluded_slides)
    assert "not a readable" in reasons.pop("bag-00006")
    assert reasons == {"bag-00004": "no label", "absent": "no feature file", "bag-00005": "not in the labels table"}


@pytest.mark.parametrize(
    ("changes", "message"),
    [({"encoder": "other"}, "different encoders"), ({"tile_mpp": 1.0}, "scales"), ({"tile_px": 256}, "sizes")],
)
def test_mixed_feature_sources_are_rejected(changes, message, tmp_path):
    labels_path, directory = write_synthetic_cohort(tmp_path, generate_bags(12))
    metadata = {"encoder": "synthetic"} | changes
    write_features(directory / "bag-00007.h5", np.ones((3, FEATURE_COUNT)), np.zeros((3, 2)), **metadata)
    with pytest.raises(InputError, match=f"bag-00007.*{message}"):
        load_cohort(read_labels(labels_path), directory)


@pytest.mark.parametrize("layout", ["clam", "trident", "stamp"])
def test_other_layouts_load_unless_mixed(layout, tmp_path):
    bags = generate_bags(12)
    labels_path, directory = write_synthetic_cohort(tmp_path, bags)
    for path, bag in zip(sorted(directory.iterdir()), bags, strict=True):
        if path.stem == "bag-00001":
            with pytest.raises(InputError, match="different"):
                load_cohort(read_labels(labels_path), directory)
        with h5py.File(path, "w") as file:
            file["feats" if layout == "stamp" else "features"] = bag.features.astype(np.float16)
            file["coords"] = np.zeros((30, 2))
            if layout == "trident":
                file["coords"].attrs.update(patch_size_level0=512, patch_size=256, target_magnification=20)
    cohort = load_cohort(read_labels(labels_path), directory)
    assert (cohort.source.layout, len(cohort.patient_ids), cohort.excluded_slides) == (layout, 12, [])


def test_different_encodings_of_one_slide_are_rejected(tmp_path):
    labels_path, directory = write_synthetic_cohort(tmp_path, generate_bags(12), slide_digest="0" * 32)
    with pytest.raises(InputError, match="bag-00000 and bag-00001 are features of copies of one file"):
        load_cohort(read_labels(labels_path), directory)


def test_duplicate_file_is_rejected(tmp_path):
    labels_path, directory = write_synthetic_cohort(tmp_path, generate_bags(12))
    shutil.copy(directory / "bag-00000.h5", directory / "bag-00002.h5")
    with pytest.raises(InputError, match="copies of one file"):
        _ = load_cohort(read_labels(labels_path), directory).digest


def test_digest_changes_with_one_feature_value(tmp_path):
    bags, digests = generate_bags(12), set()
    for value in (0, 1):
        bags[7].features[13, 5] = value
        labels_path, directory = write_synthetic_cohort(tmp_path, bags)
        digests.add(load_cohort(read_labels(labels_path), directory).digest)
    assert len(digests) == 2


def test_error_for_too_few_matches_gives_examples(tmp_path):
    labels_path, directory = write_synthetic_cohort(tmp_path, generate_bags(12))
    labels_path.write_text(labels_path.read_text().replace("\nbag-", "\nslide-"))
    with pytest.raises(InputError, match=r"at least 5 patients.*slide-00011: no feature file"):
        load_cohort(read_labels(labels_path), directory)
    with pytest.raises(InputError, match="These subdirectories do"):
        load_cohort(read_labels(labels_path), tmp_path)
