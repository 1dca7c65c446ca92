import json
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest

from core.application.slides.models import load_slide_model
from core.slides import write_features
from tests.support.slide_commands import run_slide_command
from tests.support.slide_images import create_tumour_image, crop_slide_area, write_hot_spot_slide, write_pyramid

TILE_PX = 128  # of tumour-demo


def test_hot_spot_has_same_position_in_every_export(tmp_path):
    x, y = write_hot_spot_slide(tmp_path / "slide.tiff", TILE_PX)
    right, bottom = x + TILE_PX, y + TILE_PX
    assert "No verdict" in run_slide_command("heatmap", tmp_path / "slide.tiff", "--out", tmp_path).stdout

    table = pd.read_csv(tmp_path / "tiles.csv")
    assert table.loc[table.score.idxmax(), ["x", "y", "size"]].tolist() == [x, y, TILE_PX]
    features = json.loads((tmp_path / "tiles.geojson").read_text())["features"]
    top_feature = max(features, key=lambda feature: feature["properties"]["measurements"]["score"])
    assert top_feature["geometry"]["coordinates"] == [[[x, y], [right, y], [right, bottom], [x, bottom], [x, y]]]
    pixels = crop_slide_area((tmp_path / "heatmap.png").read_bytes())
    rows, columns = np.nonzero(pixels[..., 0] - pixels[..., 2] > 60)  # the colours of high scores
    box = np.array([columns.min(), rows.min(), columns.max(), rows.max()]) * 7 * TILE_PX / pixels.shape[1]
    assert box == pytest.approx([x, y, right, bottom], abs=3)


def test_second_map_reuses_features_without_importing_encoder_or_torch(tmp_path):
    slide_path = write_pyramid(tmp_path / "slide.tiff", create_tumour_image((300, 150)))
    run_slide_command("heatmap", slide_path, "--out", tmp_path / "first")
    script = "import sys, core.cli.main as cli; cli.app(standalone_mode=False); print(*sys.modules)"
    command = [sys.executable, "-c", script, "slide", "heatmap", slide_path, "--out", tmp_path / "second"]
    command += ["--model", "lymphocytes"]
    modules = set(subprocess.check_output(command, text=True).split())
    assert "core.slides" in modules and not modules & {"openvino", "transformers", "torch"}
    first, second = (pd.read_csv(tmp_path / name / "tiles.csv") for name in ("first", "second"))
    assert first[["x", "y"]].equals(second[["x", "y"]]) and not first.score.equals(second.score)


def test_unfamiliar_tile_of_feature_file_has_no_score(tmp_path, context):
    encoder = load_slide_model(context).source.encoder
    write_features(tmp_path / "bag.h5", np.full((1, 256), 100.0), np.zeros((1, 2)), encoder=encoder, tile_px=TILE_PX)
    run_slide_command("predict", tmp_path / "bag.h5", "--model", "tumour-demo", "--out", tmp_path)
    assert (tmp_path / "bag" / "tiles.csv").read_text().split() == ["x,y,score,unfamiliar", "0,0,nan,1"]


def test_predict_encodes_in_requested_precision(tmp_path):
    slide_path = write_pyramid(tmp_path / "slide.tiff", create_tumour_image((9 * TILE_PX, 8 * TILE_PX)))
    options = "--model", "tumour-demo", "--format", "json", "--device", "cpu", "--precision", "float32"
    [row] = json.loads(run_slide_command("predict", slide_path, *options).stdout)
    assert row["encoding"] == [{"device": "cpu", "precision": "float32"}]


def test_features_for_released_default_model_still_give_its_map(tmp_path):
    slide_path = write_pyramid(tmp_path / "slide.tiff", create_tumour_image((300, 150)))
    (tmp_path / "invalid.svs").write_text("plain text")
    options = ["--out", tmp_path, "--tile-px", TILE_PX]
    result = run_slide_command("encode", tmp_path / "invalid.svs", slide_path, *options, exit_code=1)
    assert result.stdout.strip() == str(tmp_path / "slide.h5")
    assert "Error: invalid.svs: The file is not a slide" in result.stderr
    assert "slide.tiff: 2 tiles encoded; left out: none" in result.stderr
    result = run_slide_command("heatmap", slide_path, "--out", tmp_path / "stored", "--features", tmp_path / "slide.h5")
    assert "Using tumour-demo-0.1.0" in result.stderr
    run_slide_command("heatmap", slide_path, "--out", tmp_path / "direct", "--model", "tumour-demo-0.1.0")
    assert (tmp_path / "stored" / "tiles.csv").read_bytes() == (tmp_path / "direct" / "tiles.csv").read_bytes()
