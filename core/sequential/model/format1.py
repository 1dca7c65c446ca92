"""Reading model format 1 by converting it to format 2 in memory. Cases store a model's digest, so files stay as is.

Format 1 stores a set of fields as a bit mask over `_FIELDS`, and a level as its index in `_LEVELS`. Never edit them.
"""

import numpy as np

from core.clinical.feature_blocks import BlockSpec
from core.sequential.model.codec import encode_masks
from core.sequential.model.masks import MaskFamily
from core.sequential.model.preprocessor_codec import Document
from core.system.arrays import IntArray

_FIELDS = (
    *("age", "menopause", "tumour_size_mm", "ct", "cn", "cm"),
    *("er", "pr", "her2", "tubule", "nuclear", "mitotic", "grade", "histology"),
)
_LEVELS = {
    "menopause": ("pre", "post"),
    **dict.fromkeys(("er", "pr", "her2"), ("negative", "positive")),
    "histology": (
        *("ductal", "lobular", "mixed", "metaplastic", "tubular"),
        *("micropapillary", "mucinous", "medullary", "other", "in situ only"),
    ),
    "subtype": ("HR+/HER2-", "HR+/HER2+", "HR-/HER2+", "triple-negative"),
}
_LEARNER_TYPES = {"Logistic": "logistic", "Forest": "forest", "Boosted": "xgboost"}
_UNKNOWN_LEVEL, _DISABLED_LEVEL = -1, -2


def convert_model(stored: Document) -> Document:
    return {
        "config": stored["method"],
        "classes": stored["classes"],
        "feature_names": stored["feature_names"],
        "feature_blocks": [BlockSpec(tuple(stored["feature_names"])).encode()] if stored["feature_names"] else [],
        "field_order": _FIELDS,
        "field_levels": _LEVELS,
        "stage1_fields": stored["stage1_fields"],
        "stage2_fields": stored["stage2_fields"],
        "stage1": _convert_stage(stored["stage1"]),
        "stage2": _convert_stage(stored["stage2"]),
        "feature_ranges": stored["ranges"],
        "stage1_out_of_sample": _convert_record(stored["stage1_record"], tuple(stored["stage1_fields"])),
        "stage2_out_of_sample": _convert_record(stored["stage2_record"], ()),
        "outcome_counts": stored["outcome_counts"]["json"],
        "metadata": stored["about"]["json"],
    }


def _extract_bits(bit_masks: IntArray, fields: tuple[str, ...]) -> IntArray:
    """Return [len(bit_masks), len(fields)] of 0 and 1."""
    return (bit_masks[:, None] >> np.array([_FIELDS.index(name) for name in fields], dtype=int)) & 1


def _convert_stage(stored: Document) -> Document:
    fields = tuple(name for bit, name in enumerate(_FIELDS) if stored["fields_used"] >> bit & 1)
    return {
        "folds": [
            {
                "predictor": _convert_predictor(member["predictor"]),
                "slopes": member["slope"],
                "offsets": member["offset"],
                "scores": member["scores"],
                "labels": member["labels"],
                "subtype_scores": (),
            }
            for member in stored["members"]
        ],
        # Every subset is stored, in ascending order, so a patient's first superset is their exact mask.
        "masks": encode_masks(MaskFamily(fields, _extract_bits(stored["patterns"], fields) == 1)),
        "class_proportions": stored["class_shares"],
        "score": stored["score"],
        "calibration": stored["calibration"],
        "final_predictor": stored["final"] and _convert_predictor(stored["final"]),
        "predicts_most_probable": False,
    }


def _convert_predictor(stored: Document) -> Document:
    design, learner = stored["design"], stored["learner"]
    return {
        "feature_indices": design["feature_columns"],
        "feature_scaler": _convert_scaling(design["feature_scaling"]),
        "projection": design["projection"],
        "terms": [_convert_term(term["field"], term["kind"], term["level"]) for term in design["terms"]],
        "term_scaler": _convert_scaling(design["term_scaling"]),
        "learner": learner | {"type": _LEARNER_TYPES[learner["part"]]},
        "class_mapping": stored.get("merged_into"),
    }


def _convert_scaling(stored: Document) -> Document:
    return {
        "center": stored["centre"],
        "scale": stored["spread"],
        "shift": stored["shift"],
        "compress_tails": stored["squash"],
    }


def _convert_term(field: str, kind: str, code: float) -> Document:
    if code == _DISABLED_LEVEL:
        return {"field": field, "kind": "disabled", "level": None}
    level: float | str | None = None
    if kind in ("equals", "level") and code != _UNKNOWN_LEVEL:
        level = _LEVELS[field][int(code)] if field in _LEVELS else code
    return {"field": field, "kind": "one_hot" if kind == "level" else kind, "level": level}


def _convert_record(stored: Document, fields: tuple[str, ...]) -> Document:
    return {
        "masks": encode_masks(MaskFamily.from_all_subsets(fields)),
        "mask_indices": _extract_bits(stored["patterns"], fields) @ 2 ** np.arange(len(fields)),
        "patient_codes": stored["patients"],
        "labels": stored["labels"],
        "p_values": stored["p"],
        "predictions": stored["forced"],
        "is_binary": False,
    }
