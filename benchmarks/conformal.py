"""P-values for 10,000 patients, against crepes: python -m benchmarks.conformal"""

import timeit

import numpy as np
from crepes import ConformalClassifier
from crepes.extras import margin as crepes_margin

from core.conformal import margin, p_values, true_class_scores


def measure_milliseconds(function):
    return min(timeit.repeat(function, number=1, repeat=5)) * 1000


def compare_with_crepes(calibration_size, patient_count):
    rng = np.random.default_rng(0)
    calibration_probabilities = rng.dirichlet([1, 1, 1], calibration_size)
    probabilities = rng.dirichlet([1, 1, 1], patient_count)
    labels = rng.integers(3, size=calibration_size)
    calibration_scores, scores = true_class_scores(margin(calibration_probabilities), labels), margin(probabilities)
    crepes_from_scores = ConformalClassifier().fit(calibration_scores)
    crepes_from_probabilities = ConformalClassifier().fit(
        crepes_margin(calibration_probabilities, np.arange(3), labels)
    )
    comparisons = {
        "scores": (
            lambda: p_values(calibration_scores, scores),
            lambda: crepes_from_scores.predict_p(scores, smoothing=False),
        ),
        "probabilities": (
            lambda: p_values(calibration_scores, margin(probabilities)),
            lambda: crepes_from_probabilities.predict_p(crepes_margin(probabilities), smoothing=False),
        ),
    }
    for input_kind, (run_neoresponse, run_crepes) in comparisons.items():
        np.testing.assert_allclose(run_neoresponse(), run_crepes())
        neoresponse_ms, crepes_ms = measure_milliseconds(run_neoresponse), measure_milliseconds(run_crepes)
        print(
            f"| {patient_count:,} | {calibration_size:,} | {input_kind} | {neoresponse_ms:.2f} | {crepes_ms:.1f} | "
            f"{crepes_ms / neoresponse_ms:.0f}x |"
        )


if __name__ == "__main__":
    print("| Patients | Calibration size | Input | NeoResponse (ms) | crepes (ms) | Ratio |")
    for sizes in ((48, 10_000), (1000, 10_000), (48, 100_000)):
        compare_with_crepes(*sizes)
