import pytest

from core.application.slides import encoding
from core.application.slides.encoding import FeatureState, request_features
from core.application.slides.models import load_slide_model
from core.jobs import JobState, JobStatus
from core.jobs.storage import write_status
from core.slides import Slide, SlideStore
from tests.support.slide_images import paste_on_glass, write_pyramid


@pytest.fixture
def slide(tmp_path):
    return Slide(write_pyramid(tmp_path / "slide.tiff", paste_on_glass((300, 300))))


@pytest.fixture
def started_jobs(monkeypatch):
    job_directories = []
    monkeypatch.setattr(encoding, "start_job", lambda _, job_directory, *__: job_directories.append(job_directory))
    return job_directories


def test_job_above_limit_starts_only_on_request(context, slide, started_jobs, monkeypatch):
    monkeypatch.setattr(SlideStore, "count_running_jobs", lambda _: encoding.MAX_AUTOMATIC_JOBS)
    model = load_slide_model(context)
    assert request_features(context, slide, model).state is FeatureState.JOB_LIMIT_REACHED and not started_jobs
    request = request_features(context, slide, model, ignore_job_limit=True)
    assert request.state is FeatureState.JOB_EXISTS and started_jobs == [request.job_directory]


@pytest.mark.parametrize(("state", "start_count"), [(JobState.DONE, 2), (JobState.CANCELLED, 1)])
def test_only_finished_job_without_features_is_restarted(state, start_count, context, slide, started_jobs):
    model = load_slide_model(context)
    write_status(request_features(context, slide, model).job_directory, JobStatus(state))
    assert request_features(context, slide, model).state is FeatureState.JOB_EXISTS
    assert len(started_jobs) == start_count
