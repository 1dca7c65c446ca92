"""One of the paper's searches, against a plain Pipeline: python -m benchmarks.search COHORT.csv

Both sides use the same 168 patients, folds and 50 candidates on one core, and must select the same candidate.
"""

import sys
import tempfile
import time
from pathlib import Path

from threadpoolctl import threadpool_limits

from benchmarks.plain_search import run_plain_search
from core.sequential import TrainingConfig
from core.sequential.model.learners import LEARNERS
from core.sequential.training.cohort import Cohort
from core.sequential.training.fitting import build_stage_plans
from core.sequential.training.splits import TEST_PROPORTION, split_stratified
from core.tables import read_patients


def measure_cpu_time(function, *args, **kwargs):
    """Return the result and its CPU seconds, which other load affects less than wall time."""
    start = time.process_time()
    return function(*args, **kwargs), time.process_time() - start


def print_comparison(cohort, learner):
    sample = cohort.sample[split_stratified(cohort.sample.labels, TEST_PROPORTION, 0)[0]]
    plan = build_stage_plans(TrainingConfig(recipe="paper", learner=learner), cohort.fields)[1]
    fields = [term.field for term in plan.terms]
    result, seconds = measure_cpu_time(plan.search, sample, 0)
    with tempfile.TemporaryDirectory() as cache_directory:
        for memory in (None, cache_directory) if learner == "logistic" else (None,):
            (_, best), plain_seconds = measure_cpu_time(run_plain_search, sample, fields, learner, 0, memory=memory)
            baseline = "Pipeline with memory=" if memory else "Pipeline"
            timings = f"{plain_seconds:.1f} | {seconds:.2f} | {plain_seconds / seconds:.0f}x"
            agreement = "yes" if best == result.hyperparameters else "NO"
            print(f"| {learner} | {baseline} | {timings} | {agreement} |", flush=True)


if __name__ == "__main__":
    print("| Learner | Baseline | Baseline (s) | Ours (s) | Ratio | Same candidate |")
    with threadpool_limits(1):
        for name in LEARNERS:
            print_comparison(Cohort.from_table(read_patients(Path(sys.argv[1])), "paper"), name)
