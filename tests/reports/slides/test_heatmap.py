import json
from dataclasses import replace

import numpy as np
from PIL import Image

from core.reports.patient.pdf_canvas import PdfCanvas
from core.reports.patient.pdf_slides import draw_map
from core.reports.slides.heatmap import format_score_summary, render_tiles_csv, render_tiles_geojson
from core.reports.slides.images import render_heatmap_png
from core.reports.slides.viewer_data import serialize_heatmap
from core.slides import Heatmap, Slide
from core.slides.tissue import TileClass
from tests.support.pdf import extract_page_texts
from tests.support.slide_images import crop_slide_area, write_pyramid


def test_colour_scale_is_not_normalised(tmp_path):
    slide = Slide(write_pyramid(tmp_path / "slide.tiff", Image.new("RGB", (400, 100), "pink"), compression="zlib"))
    coords = np.array([[0, 0], [100, 0], [200, 0], [300, 0]])
    flat = Heatmap(coords, 100, np.array([0.301, 0.3, 0.302, 0.299]), np.empty((0, 3), int), "cold", "hot", "model")
    peaked = replace(flat, scores=np.array([0.3, 0.3, 0.95, 0.3]))
    flat_contrast, peaked_contrast = (
        np.ptp(crop_slide_area(render_heatmap_png(slide, heatmap)), axis=(0, 1)).max() for heatmap in (flat, peaked)
    )
    assert flat_contrast <= 2 and peaked_contrast > 80
    assert "flat" in format_score_summary(flat) and "25% lean toward hot" in format_score_summary(peaked)


def test_unscored_tiles_are_grey_and_excluded_tiles_are_hatched(tmp_path):
    slide = Slide(write_pyramid(tmp_path / "slide.tiff", Image.new("RGB", (300, 100), "crimson"), compression="zlib"))
    excluded_tiles = np.array([[100, 0, TileClass.BLUR]])
    heatmap = Heatmap(np.array([[0, 0]]), 100, np.array([1.0]), excluded_tiles, "cold", "hot", "model")
    pixels = crop_slide_area(render_heatmap_png(slide, heatmap))
    scored, excluded, unscored = (part[:, 5:-5] for part in np.array_split(pixels, 3, axis=1))
    assert np.ptp(scored, axis=2).min() > 100
    assert np.ptp(excluded, axis=2).max() == np.ptp(unscored, axis=2).max() == 0
    assert np.ptp(excluded) > 50 > np.ptp(unscored)


def test_unfamiliar_tile_has_no_score_in_any_view(tmp_path):
    slide = Slide(write_pyramid(tmp_path / "slide.tiff", Image.new("RGB", (200, 100), "pink"), compression="zlib"))
    coords, scores, is_unfamiliar = np.array([[0, 0], [100, 0]]), np.array([0.9, 0.1]), np.array([False, True])
    heatmap = Heatmap(coords, 100, scores, np.empty((0, 3), int), "cold", "hot", "model", is_unfamiliar=is_unfamiliar)
    assert "from 0.90 to 0.90" in format_score_summary(heatmap)
    assert "not scored: 1 of 2 tiles (50%)" in format_score_summary(heatmap)
    assert format_score_summary(replace(heatmap, is_unfamiliar=np.ones(2, bool))).startswith("Unlike the training")
    assert render_tiles_csv(heatmap).split() == [
        b"x,y,size,score,unfamiliar",
        b"0,0,100,0.900000,0",
        b"100,0,100,nan,1",
    ]
    properties = json.loads(render_tiles_geojson(heatmap, (0, 0)))["features"][1]["properties"]
    assert properties["classification"]["name"] == "unfamiliar" and not properties["measurements"]
    viewer_data = serialize_heatmap(heatmap)
    assert viewer_data["percent"] == [90, None] and viewer_data["lowestIndices"] == [0]
    png = render_heatmap_png(slide, heatmap)
    assert (np.array_split(crop_slide_area(png), 2, axis=1)[1][:, 5:].argmax(axis=2) == 1).all()
    canvas = PdfCanvas()
    canvas.add_page()
    draw_map(canvas, "Heatmap", png, "Core 1.", 40)
    assert "unfamiliar, not scored" in extract_page_texts(bytes(canvas.output()))[0]


def test_pdf_legend_is_text_for_a_tall_slide(tmp_path):
    slide = Slide(write_pyramid(tmp_path / "slide.tiff", Image.new("RGB", (100, 2000), "pink")))
    heatmap = Heatmap(np.array([[0, 0]]), 100, np.array([1.0]), np.empty((0, 3), int), "cold", "hot", "model")
    canvas = PdfCanvas()
    canvas.add_page()
    draw_map(canvas, "Heatmap", render_heatmap_png(slide, heatmap), "Core 1.", 40)
    [text] = extract_page_texts(bytes(canvas.output()))
    assert all(label in text for label in ("0 · cold", "hot · 1", "left out, not scored", "0.2 mm", "Core 1."))
