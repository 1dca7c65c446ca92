"""Provides the cached features of a slide for a model, in this process or through a background job."""

import shutil
from collections.abc import Mapping
from dataclasses import dataclass, replace
from enum import Enum, auto
from pathlib import Path
from typing import Any

from core.application.access import (
    AuditAction,
    Permission,
    SubjectType,
    allow_anonymous,
    has_permission,
    record_event,
    require_permission,
)
from core.application.context import Context, Principal
from core.application.jobs import SLIDE_ENCODING_JOB, start_job
from core.jobs import JobState, ProgressCallback, get_job_status
from core.mil import SlideModel, load_slide_model
from core.mil.heatmap_scoring import get_encoding_settings, match_training_colours
from core.slides import Slide, SlideStore
from core.slides.encoding import has_cache_key
from core.slides.example import is_example, open_example_slide
from core.slides.storage import get_job_directory
from core.system.devices import Device

MAX_AUTOMATIC_JOBS = 2


class FeatureState(Enum):
    READY = auto()
    JOB_EXISTS = auto()  # It may be running, stopped or just finished.
    JOB_LIMIT_REACHED = auto()
    NOT_PERMITTED = auto()  # There is no job, and the principal may not start one.


@dataclass(frozen=True)
class FeatureRequest:
    state: FeatureState
    features_path: Path
    job_directory: Path


def ensure_features(
    context: Context,
    slide: Slide,
    model: SlideModel,
    *,
    encoder: str | None = None,
    precision: str = "auto",
    device: Device = Device.AUTO,
    progress: ProgressCallback | None = None,
) -> Path:
    """Return the path of the cached features, encoding the slide on a cache miss."""
    require_permission(context, Permission.PROCESS_IMAGES)
    store = SlideStore(context.data_directory)
    settings = get_encoding_settings(model, store.encoder_root, encoder=encoder, precision=precision, device=device)
    return store.ensure_features(match_training_colours(slide, model), settings, progress)


def request_features(
    context: Context, slide: Slide, model: SlideModel, *, ignore_job_limit: bool = False
) -> FeatureRequest:
    """Start an encoding job, unless the features or a job exist or `MAX_AUTOMATIC_JOBS` are running.

    Only starting the job needs `Permission.PROCESS_IMAGES`.
    """
    require_permission(context, Permission.VIEW_IMAGES)
    if not is_example(slide):
        record_event(context, AuditAction.VIEW, SubjectType.SLIDE, slide.digest)
    store = SlideStore(context.data_directory)
    settings = get_encoding_settings(model, store.encoder_root)
    features_path = store.get_features_path(match_training_colours(slide, model), settings)
    job_directory = get_job_directory(features_path)
    # The status is read first: a job writes its features before it reports that it is done.
    job_state = get_job_status(job_directory).state
    if has_cache_key(features_path, features_path.stem):
        return FeatureRequest(FeatureState.READY, features_path, job_directory)
    if job_state is JobState.DONE:  # Its features have since been deleted or corrupted.
        shutil.rmtree(job_directory)
    if job_state in (JobState.ABSENT, JobState.DONE):
        if not has_permission(context, Permission.PROCESS_IMAGES):
            return FeatureRequest(FeatureState.NOT_PERMITTED, features_path, job_directory)
        if not ignore_job_limit and store.count_running_jobs() >= MAX_AUTOMATIC_JOBS:
            return FeatureRequest(FeatureState.JOB_LIMIT_REACHED, features_path, job_directory)
        parameters = {"path": slide.path, "mpp": slide.mpp, "model": model.directory}
        start_job(context, job_directory, SLIDE_ENCODING_JOB, parameters)
    return FeatureRequest(FeatureState.JOB_EXISTS, features_path, job_directory)


@allow_anonymous
def request_example_features(context: Context, model: SlideModel) -> FeatureRequest:
    """`request_features` for the synthetic example, which the tour shows to every visitor."""
    return request_features(replace(context, principal=Principal()), open_example_slide(), model, ignore_job_limit=True)


def run_encoding_job(data_directory: Path, parameters: Mapping[str, Any], progress: ProgressCallback) -> None:
    """The entry point of `SLIDE_ENCODING_JOB`."""
    context = Context(data_directory)
    model = load_slide_model(context.models, Path(parameters["model"]))
    ensure_features(context, Slide(Path(parameters["path"]), parameters["mpp"]), model, progress=progress)
