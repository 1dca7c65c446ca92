"""A heatmap's colour scale, its captions, and its export as CSV and GeoJSON."""

import json
import math
from collections.abc import Iterator, Mapping

import numpy as np

from core.metrics.intervals import Estimate
from core.mil.tissue_maps.summary import TissueType
from core.reports.palette import BLUE, SKY, VERMILION
from core.slides import Heatmap
from core.slides.tissue import EXCLUSION_LABELS, TileClass, format_exclusion_counts
from core.system.percentages import format_percent

# The scale is fixed from 0 to 1, never normalised or ranked, so uniform scores give a uniform colour.
SCALE_COLOURS = (BLUE, SKY, "#F2F2F2", "#F5B935", VERMILION)
_EXCLUSION_COLOURS = {
    TileClass.PEN: "#111111",
    TileClass.BLUR: "#009E73",
    TileClass.UNREADABLE: "#6A3D9A",
    TileClass.EDGE: "#8C6D31",
}
EXCLUSION_LEGEND = [(key, label, _EXCLUSION_COLOURS[key]) for key, label in EXCLUSION_LABELS.items()]
# On a heatmap every excluded tile is hatched in these greys, and the tissue is drawn in greyscale: eosin is close to
# the scale's high end.
HATCH_COLOURS = ("#9A9A9A", "#404040")
EXCLUDED_LABEL = "left out, not scored"
UNFAMILIAR_HATCH_COLOURS = ("#D5E8B5", "#3F7D20")  # hatched along the other diagonal
UNFAMILIAR_LABEL = "unfamiliar, not scored"

EXAMPLE_NOTE = "Synthetic slide, drawn by a program. It comes from no patient."
HEATMAP_CAVEAT = "The map shows what the model responds to. It is not evidence that a region belongs to a class."
TISSUE_MAP_CAVEAT = "A low score rules nothing out, and benign epithelium can score high."
LEGACY_DEMO_NOTICE = (
    "This is the tumour map of release 0.1.0. It was tested only on its two training sets, and misses much of the "
    "tumour in other laboratories' slides."
)
_SCORE_EXPLANATION = (
    "A tile's score is the model's answer, from 0 to 1, for a slide made of that tile alone. "
    "It shows what the model responds to and is not evidence about the patient."
)
_TISSUE_MAP_EXPLANATIONS: dict[str, str] = {
    TissueType.TUMOUR: (
        "A tile's score follows the proportion of its area that tumour cells occupy. "
        "The map does not separate invasive from in situ carcinoma."
    ),
    TissueType.LYMPHOCYTES: (
        "A tile's score rises with its lymphocyte count, in stroma and tumour alike. "
        "No figure here is a stromal TIL percentage."
    ),
}


def map_scores_to_colours(scores: np.ndarray) -> np.ndarray:
    """Return RGB uint8 [N, 3]."""
    stops = np.array([list(bytes.fromhex(colour[1:])) for colour in SCALE_COLOURS])
    positions = np.linspace(0, 1, len(stops))
    return np.column_stack([np.interp(scores, positions, channel) for channel in stops.T]).round().astype(np.uint8)


def format_provenance(heatmap: Heatmap) -> str:
    """Name the model, and say whether it or the slide is only an example."""
    role = ", a demonstration that gives no verdict on a slide or patient" if heatmap.is_demo_model else ""
    provenance = f"Model: {heatmap.model_name}{role}. Research use only."
    return f"{EXAMPLE_NOTE} {provenance}" if heatmap.is_example_slide else provenance


def format_score_summary(heatmap: Heatmap) -> str:
    scores, sentences = heatmap.scores[heatmap.is_scored], []
    if len(scores):
        if heatmap.is_flat:
            distribution = "the map is flat, and no region stands out"
        else:
            distribution = f"{format_percent(np.mean(scores > 0.5))} lean toward {heatmap.high_label}"
        sentences.append(f"{len(scores):,} tiles score from {scores.min():.2f} to {scores.max():.2f}: {distribution}.")
    if unfamiliar_count := len(heatmap.scores) - len(scores):
        percentage = 100 * unfamiliar_count / len(heatmap.scores)
        sentences.append(
            f"Unlike the training tissue, and not scored: {unfamiliar_count:,} of {len(heatmap.scores):,} tiles "
            f"({'under 1' if percentage < 1 else round(percentage)}%)."
        )
    return " ".join([*sentences, f"Left out besides glass: {format_exclusion_counts(heatmap.excluded_tiles)}."])


def explain_scores(heatmap: Heatmap) -> str:
    if heatmap.is_demo_model:
        return _TISSUE_MAP_EXPLANATIONS.get(heatmap.model_name, _SCORE_EXPLANATION)
    return _SCORE_EXPLANATION


def format_limits(left_out_aucs: Mapping[str, Estimate]) -> str:
    """Word the figures of a tissue map. A model without them gets only the general caveat."""
    if not left_out_aucs:
        return HEATMAP_CAVEAT
    figures = ", ".join(f"{name} {auc.format_decimal(2)}" for name, auc in left_out_aucs.items())
    return f"AUC on each image source when it was left out of training: {figures}. {TISSUE_MAP_CAVEAT}"


def format_origin_notice(origin: tuple[int, int]) -> str:
    return f"For QuPath, the GeoJSON subtracts the scanned area's origin {origin}."


def render_tiles_csv(heatmap: Heatmap) -> bytes:
    """A model with a familiarity check adds the column `unfamiliar`. Where it is 1, `score` is nan."""
    has_check = heatmap.is_unfamiliar is not None
    rows = (
        f"{x},{y},{heatmap.tile_size},{score if is_scored else math.nan:.6f}"
        + (f",{int(not is_scored)}" if has_check else "")
        for x, y, score, is_scored in _iterate_tiles(heatmap)
    )
    return "\n".join(["x,y,size,score" + (",unfamiliar" if has_check else ""), *rows, ""]).encode()


def render_tiles_geojson(heatmap: Heatmap, origin: tuple[int, int]) -> bytes:
    """QuPath measures from the `origin` of the scanned area, so it is subtracted and recorded."""
    colours = map_scores_to_colours(heatmap.scores).tolist()
    features = (
        _build_tile_feature(x - origin[0], y - origin[1], heatmap.tile_size, score if is_scored else None, colour)
        for (x, y, score, is_scored), colour in zip(_iterate_tiles(heatmap), colours, strict=True)
    )
    metadata = {
        "units": "level-0 pixels from the origin of the scanned area",
        "origin_subtracted": list(origin),
        "high_score_means": heatmap.high_label,
        "note": format_provenance(heatmap),
    }
    # Serialised one feature at a time, which bounds the memory that a large slide needs.
    lines = ",\n".join(json.dumps(feature, separators=(",", ":")) for feature in features)
    return f'{{"type":"FeatureCollection","features":[\n{lines}\n],"about":{json.dumps(metadata)}}}\n'.encode()


def _iterate_tiles(heatmap: Heatmap) -> Iterator[tuple[int, int, float, bool]]:
    return zip(*heatmap.coords.T.tolist(), heatmap.scores.tolist(), heatmap.is_scored.tolist(), strict=True)


def _build_tile_feature(x: int, y: int, size: int, score: float | None, colour: list[int]) -> dict[str, object]:
    """An unfamiliar tile has a class instead of a `score`, so that QuPath's measurement maps skip it."""
    ring = [[x, y], [x + size, y], [x + size, y + size], [x, y + size], [x, y]]
    properties: dict[str, object]
    if score is None:
        colour = list(bytes.fromhex(UNFAMILIAR_HATCH_COLOURS[1][1:]))
        properties = {"classification": {"name": "unfamiliar", "color": colour}, "measurements": {}}
    else:
        properties = {"score": round(score, 6), "measurements": {"score": round(score, 6)}}
    return {
        "type": "Feature",
        "geometry": {"type": "Polygon", "coordinates": [ring]},
        "properties": {"objectType": "tile", "color": colour, **properties},
    }
