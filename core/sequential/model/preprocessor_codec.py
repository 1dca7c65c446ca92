"""The stored form of a preprocessor, which both kinds of stage contain. The keys here define the format."""

from typing import Any

from core.sequential.model.preprocessing import Preprocessor, Scaler, Term

type Document = dict[str, Any]


def encode_preprocessor(preprocessor: Preprocessor) -> Document:
    return {
        "feature_indices": preprocessor.feature_indices,
        "feature_scaler": _encode_scaler(preprocessor.feature_scaler),
        "projection": preprocessor.projection,
        "terms": [{"field": term.field, "kind": term.kind, "level": term.level} for term in preprocessor.terms],
        "term_scaler": _encode_scaler(preprocessor.term_scaler),
    }


def decode_preprocessor(stored: Document) -> Preprocessor:
    return Preprocessor(
        stored["feature_indices"],
        _decode_scaler(stored["feature_scaler"]),
        stored["projection"],
        tuple(Term(term["field"], term["kind"], term["level"]) for term in stored["terms"]),
        _decode_scaler(stored["term_scaler"]),
    )


def _encode_scaler(scaler: Scaler) -> Document:
    return {
        "center": scaler.center,
        "scale": scaler.scale,
        "shift": scaler.shift,
        "compress_tails": scaler.compress_tails,
    }


def _decode_scaler(stored: Document) -> Scaler:
    return Scaler(stored["center"], stored["scale"], stored["shift"], stored["compress_tails"])
