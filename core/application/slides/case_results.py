"""Keeps a case's "with the slide" result in step with its linked slides and the installed slide models."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import numpy as np

from core.application.access import Permission, require_permission
from core.application.cases.repository import open_repository
from core.application.cases.slide_links import unlink_slide
from core.application.cases.slide_versions import save_slide_evidence
from core.application.context import Context
from core.application.slides.encoding import FeatureRequest, request_features
from core.application.slides.files import find_site_slide
from core.application.slides.library import get_entered_mpp, locate_slide
from core.cases import Case, LinkedSlide
from core.fusion import FusionModel, SlideEvidence
from core.fusion.storage import FUSION_FILE, read_fusion
from core.mil import SlideModel
from core.mil.assessment import SmallCalibrationSet
from core.mil.heatmap_scoring import get_encoding_settings, match_training_colours, score_slide
from core.reports.slides.assessment import format_abstention, format_cautions
from core.reports.slides.images import render_heatmap_png
from core.slides import Slide, SlideStore, read_features
from core.slides.encoding import has_cache_key
from core.system.errors import InputError, ModelError


class ResponseModel(NamedTuple):
    slide_model: SlideModel
    fusion: FusionModel


class SlidesNotEncodedError(InputError):
    """A linked slide has no features for the response model yet."""


def select_response_model(context: Context, case: Case) -> ResponseModel | None:
    """Return one of the installed models that were shown to add to a clinical model.

    One fitted on the case's clinical model comes first, then one that covers its subtype, then the largest cohort.
    """
    require_permission(context, Permission.VIEW_CASES)
    models, version = [], case.latest_version
    for directory in context.models.find_directories(FUSION_FILE).values():
        with suppress(ModelError):  # A saved case must still open when a model is corrupt.
            models.append(ResponseModel(SlideModel(directory), read_fusion(directory)))

    def compute_rank(model: ResponseModel) -> tuple[bool, bool, int]:
        fusion = model.fusion
        is_same_model = fusion.clinical_model_digest == version.result.model_digest
        return is_same_model, version.record["fields"]["subtype"] in fusion.subtypes, fusion.patient_count

    return max(models, key=compute_rank, default=None)


def is_slide_result_outdated(case: Case, model: ResponseModel | None) -> bool:
    """Return True unless the latest version used exactly the linked slides and `model`, or there is nothing to use."""
    with_slide = case.latest_version.with_slide
    if model is None or not case.slides:
        return with_slide is not None
    if with_slide is None:
        return True
    evidence, expected = with_slide.evidence, (model.slide_model.digest, model.fusion, _list_slide_ids(case.slides))
    return (evidence.model_digest, evidence.fusion, evidence.slide_ids) != expected


def request_case_features(context: Context, case: Case, model: ResponseModel) -> list[FeatureRequest]:
    """Return the state of each linked slide's features, and start encoding those that the job limit allows."""
    require_permission(context, Permission.PROCESS_IMAGES)
    return [request_features(context, _open_slide(context, link), model.slide_model) for link in case.slides]


def update_slide_result(context: Context, case: Case) -> bool:
    """Save a version with the result of the linked slides, and return True, unless the latest one is up to date.

    Raises SlidesNotEncodedError instead of encoding a slide: see `request_case_features`.
    """
    require_permission(context, Permission.EDIT_CASES)
    model = select_response_model(context, case)
    if not is_slide_result_outdated(case, model):
        return False
    evidence, attention_maps = _score_slides(context, case.slides, model) if model and case.slides else (None, {})
    save_slide_evidence(context, case.latest_version, evidence)
    for link in case.slides:
        open_repository(context).set_attention_map(case.patient_id, link.slide_id, attention_maps.get(link.slide_id))
    return True


def remove_case_slide(context: Context, patient_id: str, slide_id: str) -> None:
    """Unlink a slide. A result that used it is recomputed from the other slides, or if that fails, removed."""
    require_permission(context, Permission.EDIT_CASES)
    case = open_repository(context).get_case(patient_id)
    if (with_slide := case.latest_version.with_slide) and slide_id in with_slide.evidence.slide_ids:
        other_slides = tuple(link for link in case.slides if link.slide_id != slide_id)
        with suppress(InputError, ModelError):  # The case then offers the update, which reports the cause.
            update_slide_result(context, replace(case, slides=other_slides))
    unlink_slide(context, patient_id, slide_id)


def _score_slides(
    context: Context, links: Sequence[LinkedSlide], model: ResponseModel
) -> tuple[SlideEvidence, dict[str, bytes]]:
    """Pool the slides' tiles into one bag, as training did. Also return each slide's map, by slide identifier."""
    slide_model, slides = model.slide_model, [_open_slide(context, link) for link in links]
    paths = [_find_features(context, slide, slide_model) for slide in slides]
    attention_maps = {
        link.slide_id: render_heatmap_png(slide, score_slide(slide, slide_model, path).heatmap)
        for link, slide, path in zip(links, slides, paths, strict=True)
    }
    bags = list(map(read_features, paths))
    features = np.concatenate([bag.features for bag in bags])
    assessment = slide_model.assess_bag(features, headers=[bag.header for bag in bags])
    # The combination has its own calibration, so only cautions about the features apply to it.
    cautions = tuple(caution for caution in assessment.cautions if not isinstance(caution, SmallCalibrationSet))
    abstention = assessment.abstention
    evidence = SlideEvidence(
        model_name=slide_model.name,
        model_digest=slide_model.digest,
        fusion=model.fusion,
        slide_ids=_list_slide_ids(links),
        tile_count=len(features),
        fold_probabilities=assessment.fold_probabilities,
        notices=tuple(
            [format_abstention(abstention)] if abstention else format_cautions(replace(assessment, cautions=cautions))
        ),
    )
    return evidence, attention_maps


def _open_slide(context: Context, link: LinkedSlide) -> Slide:
    site_path = locate_slide(context, link.slide_id)
    store = SlideStore(context.data_directory)
    path = store.get_upload_path(link.slide_id) if site_path is None else find_site_slide(context, site_path)
    return Slide(path, get_entered_mpp(context, link.slide_id))


def _find_features(context: Context, slide: Slide, model: SlideModel) -> Path:
    store = SlideStore(context.data_directory)
    path = store.get_features_path(
        match_training_colours(slide, model), get_encoding_settings(model, store.encoder_root)
    )
    if not has_cache_key(path, path.stem):
        raise SlidesNotEncodedError(f"A linked slide has not been encoded for the model {model.name} yet.")
    return path


def _list_slide_ids(links: Sequence[LinkedSlide]) -> tuple[str, ...]:
    return tuple(sorted(link.slide_id for link in links))
