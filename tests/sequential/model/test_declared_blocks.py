from pathlib import Path

import numpy as np

from core.sequential import load_model, predict
from core.tables import read_frame
from tests.support.table_cohorts import build_cohort, build_saved_model, build_synthetic_frame

MEAN = "original_firstorder_Mean"


def add_diagnostics(frame, bin_widths, version="v3.1.0"):
    return frame.assign(
        diagnostics_Versions_PyRadiomics=[version if width else "" for width in bin_widths],
        diagnostics_Configuration_Settings=[f"{{'binWidth': {width}}}" if width else "" for width in bin_widths],
    )


def test_rows_extracted_with_other_known_settings_are_blocked(tmp_path):
    frame = build_synthetic_frame(120, feature_count=2).rename(columns={"texture_0": MEAN})
    frame["ki67_percent"] = np.where(np.arange(120) < 30, 20, np.nan)
    model = build_saved_model(build_cohort(add_diagnostics(frame, [25, 10] * 60)), tmp_path)
    blocks = [(block.columns, block.source.extractor) for block in model.feature_blocks]
    assert blocks == [((MEAN,), "PyRadiomics"), ((MEAN,), "PyRadiomics"), (("texture_1",), "")]
    assert model.metadata["dropped_fields"] == {"ki67_percent": 0.25}

    results = predict(read_frame(add_diagnostics(frame[:4], [25, 10, 5, None], version="v3.0.1")), model)
    assert [result.status == "blocked" for result in results] == [False, False, True, False]
    assert "Row 4's features were extracted with other settings" in results[2].problems[0]


def test_format_1_declares_one_block_of_unknown_source():
    model = load_model(Path(__file__).parents[2] / "release" / "fixtures" / "table-models" / "logistic")
    [block] = model.feature_blocks
    assert (block.columns, block.source.settings_digest) == (model.feature_names, "")
