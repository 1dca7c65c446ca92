"""Run the Python examples of the current and the released documentation on synthetic files."""

import re
from functools import partial

import numpy as np
import pandas as pd
import pytest
from sklearn.model_selection import cross_val_score

from core.sequential import load_model
from tests.release import internals
from tests.release.outputs import FIXTURES, extract_examples, read_expected

PATIENT_COUNT = 100


CURRENT_EXAMPLES = extract_examples()
EXAMPLES = CURRENT_EXAMPLES | {
    f"released-{name}": source
    for name, source in read_expected("documentation-examples").items()
    if source not in CURRENT_EXAMPLES.values()
}


@pytest.fixture
def example_directory(tmp_path, monkeypatch):
    """A working directory with the files that the examples name. Add a file here for a new example."""
    cohort = pd.read_csv(FIXTURES / "tables" / "cohort.csv").head(PATIENT_COUNT)
    texture_columns = [column for column in cohort if column.startswith("texture_")]
    clinical = cohort.drop(columns=texture_columns)
    cohort[["patient_id", *texture_columns]].to_csv(tmp_path / "radiomics.csv", index=False)
    in_centimetres = clinical.assign(tumour_size_mm=clinical["tumour_size_mm"] / 10)
    in_centimetres.rename(columns={"tumour_size_mm": "tumour_size"}).to_excel(tmp_path / "clinical.xlsx", index=False)

    # duke.csv has random values within the interquartile ranges of the shipped radiomics model.
    feature_names, lower_quartiles, upper_quartiles = internals.get_feature_quartiles(load_model("radiomics"))
    values = np.random.default_rng(0).uniform(
        lower_quartiles, upper_quartiles, size=(PATIENT_COUNT, len(feature_names))
    )
    clinical.join(pd.DataFrame(values, columns=feature_names)).to_csv(tmp_path / "duke.csv", index=False)
    monkeypatch.chdir(tmp_path)


def test_documentation_has_python_examples():
    assert CURRENT_EXAMPLES


@pytest.mark.usefixtures("example_directory")
@pytest.mark.filterwarnings("error::sklearn.exceptions.FitFailedWarning")
@pytest.mark.parametrize("name", EXAMPLES)
def test_example_runs(name, capsys, monkeypatch):
    # Two folds instead of the default five: each fold fits a forest with a hyperparameter search.
    monkeypatch.setattr("sklearn.model_selection.cross_val_score", partial(cross_val_score, cv=2))
    namespace = {}
    exec(compile(EXAMPLES[name], name, "exec"), namespace)
    output = capsys.readouterr().out
    assert bool(output) == ("print(" in EXAMPLES[name])
    assert not re.search(r"\bnan\b|No prediction", output)  # cross_val_score reports a failed fold as nan.
    if "table" in namespace:
        assert len(namespace["table"].fields) == PATIENT_COUNT
        assert not namespace["table"].problems
