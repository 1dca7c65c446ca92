"""Every import of a non-public module that the release tests need. Update this file when modules move.

Each function returns plain data under the keys of the expected files, so that no other file depends on the layout.
"""

from core.application.cases import get_case, get_site_settings
from core.application.context import create_context
from core.application.jobs import resume_job
from core.application.training_jobs import list_training_jobs
from core.cases.codec import encode_change, encode_site_settings
from core.cli.main import app
from core.jobs.background import cancel_job, get_job_status
from core.reports.table_models.headline_metrics import compute_headline_metrics
from core.sequential.evaluation.results import load_evaluation


def get_typer_app():
    return app


def summarize_evaluation(evaluation_directory):
    """Return [value, lower bound, upper bound] for each headline metric, in display order."""
    estimates = compute_headline_metrics(load_evaluation(evaluation_directory).get_variant())
    return [[estimate.value, estimate.low, estimate.high] for estimate in estimates.values()]


def read_case(patient_id):
    """Return every version and linked slide of a case, as the repository decodes them."""
    case = get_case(create_context(), patient_id)
    return {
        "versions": [
            {
                "number": version.number,
                "state": version.state,
                "author": version.author,
                "reason": version.reason,
                "saved_at": version.saved_at,
                "changes": [encode_change(change) for change in version.changes],
                "record": version.record | {"features": dict(version.record["features"])},
                "result": version.result.to_json(),
                "explanation": version.explanation and version.explanation.to_json(),
                "limits": version.model_limits,
            }
            for version in case.versions
        ],
        "slides": [
            {
                "slide_id": slide.slide_id,
                "caption": slide.caption,
                "linked_by": slide.linked_by,
                "linked_at": slide.linked_at,
                "heatmap_png": slide.heatmap_png.hex(),
            }
            for slide in case.slides
        ],
    }


def read_site_settings():
    return encode_site_settings(get_site_settings(create_context()))


def get_feature_quartiles(model):
    """Return the feature names, their lower quartiles and their upper quartiles."""
    return list(model.feature_names), *model.ranges.quartiles


def serialize_explanation(explanation):
    return explanation and explanation.to_json()


def get_training_job_directory(model_name):
    return list_training_jobs(create_context())[model_name].job_directory


def get_job_state(job_directory):
    """Return the job's state and its error message, which is None unless the job failed."""
    status = get_job_status(job_directory)
    return status.state, status.error


def resume_background_job(job_directory):
    resume_job(create_context(), job_directory)


def cancel_background_job(job_directory):
    cancel_job(job_directory, wait_seconds=30)
