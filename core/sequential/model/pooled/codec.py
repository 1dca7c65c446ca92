"""The stored form of a pooled stage. The keys here define the format."""

from core.sequential.model.pooled.predictor import LinearModel, PooledPredictor, SubtypePrior
from core.sequential.model.pooled.stage import PooledStage
from core.sequential.model.pooled.terms import TERMS_BY_NAME
from core.sequential.model.preprocessor_codec import Document, decode_preprocessor, encode_preprocessor


def encode_pooled_stage(stage: PooledStage) -> Document:
    predictor = stage.predictor
    return {
        "subtype_prevalence": predictor.subtype_prior.prevalence,
        "negative_proportions": predictor.subtype_prior.negative_proportions,
        "pcr": _encode_linear_model(predictor.pcr),
        "cohort_variance": predictor.cohort_variance,
        "residual": predictor.residual and _encode_linear_model(predictor.residual),
        "fields": stage.fields,
        "scores": stage.scores,
        "stratum_sizes": stage.stratum_sizes,
    }


def decode_pooled_stage(stored: Document) -> PooledStage:
    predictor = PooledPredictor(
        SubtypePrior(stored["subtype_prevalence"], stored["negative_proportions"]),
        _decode_linear_model(stored["pcr"]),
        stored["cohort_variance"],
        stored["residual"] and _decode_linear_model(stored["residual"]),
    )
    return PooledStage(
        predictor=predictor,
        fields=tuple(stored["fields"]),
        scores=stored["scores"],
        stratum_sizes=stored["stratum_sizes"],
    )


def _encode_linear_model(model: LinearModel) -> Document:
    return {
        "terms": [term.name for term in model.terms],
        "centers": model.centers,
        "coefficients": model.coefficients,
        "covariance": model.covariance,
        "features": model.features and encode_preprocessor(model.features),
    }


def _decode_linear_model(stored: Document) -> LinearModel:
    return LinearModel(
        tuple(TERMS_BY_NAME[name] for name in stored["terms"]),
        stored["centers"],
        stored["coefficients"],
        stored["covariance"],
        stored["features"] and decode_preprocessor(stored["features"]),
    )
