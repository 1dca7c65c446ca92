"""Slide encoding: speed against other tools, agreement between precisions, and peak memory.

python -m benchmarks.slide_encoding speed [--device cuda] [--encoder vit-l] [--mpp 0.25] [--lazyslide PYTHON]
python -m benchmarks.slide_encoding reading [--side 48]
python -m benchmarks.slide_encoding agreement SLIDE... [--mpp M] [--model NAME]
python -m benchmarks.slide_encoding memory
"""

import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import repeat
from pathlib import Path
from typing import Annotated

import numpy as np
import typer
from PIL import Image
from scipy.stats import spearmanr

from benchmarks.slide_inputs import PATTERN_PX, write_random_encoder, write_repeating_slide
from core.application.context import Context
from core.application.slides.encoding import ensure_features
from core.application.slides.models import load_slide_model
from core.jobs import ProgressCallback
from core.mil.heatmap_scoring import get_encoding_settings
from core.slides import Slide, read_features, read_header, write_features
from core.slides.encoding import EncodingSettings, encode_slide, load_encoder, map_overlapped
from core.slides.encoding.recipe import Recipe
from core.slides.encoding.runtimes.agreement import compute_cosines
from core.slides.encoding.runtimes.torch_runtime import TorchRuntime
from core.slides.encoding.streaming import read_blocks
from core.slides.encoding.tile_reader import plan_blocks
from core.slides.tiling import Tiling, find_candidate_tiles
from core.system.cpu import count_compute_threads
from core.system.devices import Device, resolve_device
from core.system.directories import DATA_DIRECTORY_VARIABLE
from tests.support.slide_images import create_tumour_image, write_large_pyramid

PEERS_SCRIPT = Path(__file__).with_name("slide_peers.py")
TRIDENT_BATCH_SIZE = 64
# The peak is read from /proc, because getrusage would include the parent's.
COMMAND_SCRIPT = """
import core.cli.main as cli
cli.app(standalone_mode=False)
print(next(line.split()[1] for line in open("/proc/self/status") if line.startswith("VmHWM")))
"""
SideOption = Annotated[int, typer.Option("--side", help="Tissue tiles along each side of the slide.")]
TissueOption = Annotated[Path | None, typer.Option("--tissue", help="An H&E image of at least 1,024 pixels a side.")]
app = typer.Typer(add_completion=False)


@contextmanager
def create_temporary_directory() -> Iterator[Path]:
    with tempfile.TemporaryDirectory() as name:
        yield Path(name)


def run_process(data_directory: Path, *command: object) -> list[str]:
    """Return the words of the last line of standard output."""
    env = os.environ | {DATA_DIRECTORY_VARIABLE: str(data_directory)}
    result = subprocess.run(list(map(str, command)), env=env, capture_output=True, text=True)
    if result.returncode:
        sys.exit(result.stderr)
    return result.stdout.splitlines()[-1].split()


def measure_slide_command(data_directory: Path, *arguments: object) -> tuple[float, float]:
    """Return the seconds that the whole command takes, and its peak memory in GB."""
    start_time = time.perf_counter()
    [peak_kilobytes] = run_process(data_directory, sys.executable, "-c", COMMAND_SCRIPT, "slide", *arguments)
    return time.perf_counter() - start_time, int(peak_kilobytes) * 1024 / 1e9


def read_tissue(path: Path | None) -> Image.Image:
    size = (PATTERN_PX, PATTERN_PX)
    return Image.open(path).convert("RGB").crop((0, 0, *size)) if path else create_tumour_image(size)


def measure_encoding(slide_paths: list[Path], settings: EncodingSettings) -> tuple[int, float]:
    """Return the tile count and the seconds from slide files to feature files, with the encoder loaded."""

    def encode_file(path: Path, progress: ProgressCallback) -> int:
        encode_slide(Slide(path), path.with_suffix(".h5"), settings, progress=progress, coarse_first=False)
        return read_header(path.with_suffix(".h5")).tile_count

    start_time = time.perf_counter()
    return sum(map_overlapped(encode_file, slide_paths, None)), time.perf_counter() - start_time


def measure_model_alone(settings: EncodingSettings, tissue: Image.Image, block_count: int) -> tuple[int, float]:
    """Return the tile count and the seconds for tiles that are already in memory. This also loads the encoder."""
    encoder = load_encoder(settings.find_weights(), settings.precision, settings.device)
    block = np.stack([tissue.crop((48 * index, 0, 48 * index + 224, 224)) for index in range(16)])
    list(encoder.encode_blocks(repeat(block, max(1, block_count // 8))))
    start_time = time.perf_counter()
    return sum(map(len, encoder.encode_blocks(repeat(block, block_count)))), time.perf_counter() - start_time


@app.command("speed")
def measure_speed(
    device: Annotated[Device, typer.Option("--device")] = Device.AUTO,
    encoder_name: Annotated[str, typer.Option("--encoder", help="resnet50 or vit-l.")] = "resnet50",
    precision: Annotated[str, typer.Option("--precision")] = "auto",
    scales: Annotated[list[float] | None, typer.Option("--mpp", help="Of the slide; may be repeated.")] = None,
    side: SideOption = 16,
    slide_count: Annotated[int, typer.Option("--slides", help="Also time this many slides in one run.")] = 0,
    tissue_path: TissueOption = None,
    lazyslide_python: Annotated[Path | None, typer.Option("--lazyslide", help="Instead of TRIDENT's loop.")] = None,
    batch_sizes: Annotated[list[int] | None, typer.Option("--batch-size", help="The peer's; may be repeated.")] = None,
) -> None:
    """Time slide file to features, with random weights, against a peer on the same slide."""
    device, tissue = resolve_device(device), read_tissue(tissue_path)
    peer, python = ("lazyslide", lazyslide_python) if lazyslide_python else ("trident", sys.executable)
    with create_temporary_directory() as directory:
        encoder_directory = write_random_encoder(directory / encoder_name, encoder_name, tissue)
        settings = EncodingSettings(encoder=str(encoder_directory), precision=precision, device=device)
        model_result = measure_model_alone(settings, tissue, 16 if device == Device.CPU else 512)
        for mpp in scales or [0.5]:
            tissue_px = side * round(settings.tiling.tile_px * settings.tiling.tile_mpp / mpp)
            paths = [
                write_repeating_slide(directory / f"{mpp}-{index}.tiff", tissue, tissue_px, mpp)
                for index in range(1 + slide_count)
            ]
            os.sync()  # Otherwise, flushing the slides would slow down whichever tool runs first.
            results = {"Model alone": model_result, "NeoResponse, 1 slide": measure_encoding(paths[:1], settings)}
            if slide_count:
                results[f"NeoResponse, {slide_count} slides"] = measure_encoding(paths[1:], settings)
            features_path, peer_rates = paths[0].with_suffix(".h5"), []
            for batch_size in batch_sizes or [TRIDENT_BATCH_SIZE]:
                arguments = peer, batch_size, device, encoder_directory, paths[0], features_path
                tile_count, seconds = map(float, run_process(directory, python, PEERS_SCRIPT, *arguments))
                results[f"{peer}, batch {batch_size}"] = int(tile_count), seconds
                peer_rates.append(tile_count / seconds)
            stored = read_features(features_path)
            print(
                f"\n{encoder_name}, {mpp} µm/px, {device}, {stored.header.precision}, {count_compute_threads()} cores"
            )
            print("| Path | Tiles | Seconds | Tiles/s | × peer's best |\n|---|---|---|---|---|")
            for name, (tile_count, seconds) in results.items():
                rate = tile_count / seconds
                print(f"| {name} | {tile_count:,} | {seconds:.1f} | {rate:,.1f} | {rate / max(peer_rates):.2f} |")
            if peer == "trident":
                cosines = compute_cosines(stored.features, read_features(directory / "trident.h5").features)
                print(f"Lowest cosine with the TRIDENT loop's features: {cosines.min():.6f}")
            for path in paths:
                path.unlink()


@app.command("reading")
def measure_reading(side: SideOption = 48, tissue_path: TissueOption = None) -> None:
    """Time what feeds a GPU, from coordinates to tiles in memory, against TRIDENT's loader. No model runs."""
    tiling, recipe, resize = Tiling(), Recipe(224, (), ()), TorchRuntime.resize_tiles
    print("| µm/px | Tiles | CPU ms a tile: NeoResponse | TRIDENT's loader | Ratio | Ratio of elapsed times |")
    print("|---|---|---|---|---|---|")
    with create_temporary_directory() as directory:
        for mpp in (0.5, 0.2527):
            tissue_px = side * round(tiling.tile_px * tiling.tile_mpp / mpp)
            slide = Slide(write_repeating_slide(directory / "slide.tiff", read_tissue(tissue_path), tissue_px, mpp))
            coords, coords_path = find_candidate_tiles(slide, tiling), directory / "coords.h5"
            write_features(coords_path, np.ones((len(coords), 1)), coords, encoder="none", slide_mpp=mpp)
            start_time, start_cpu_seconds = time.perf_counter(), time.process_time()
            blocks = [(indices, coords[indices]) for indices in plan_blocks(slide, tiling, coords, coarse_first=False)]
            with read_blocks(slide, tiling, recipe, resize, blocks, count_compute_threads()) as results:
                tile_count = sum(len(indices) for indices, _, _ in results)
            seconds, cpu_seconds = time.perf_counter() - start_time, time.process_time() - start_cpu_seconds
            arguments = "trident-loader", TRIDENT_BATCH_SIZE, "cpu", directory, slide.path, coords_path
            output = run_process(directory, sys.executable, PEERS_SCRIPT, *arguments)
            _, peer_seconds, peer_cpu_seconds = map(float, output)
            print(
                f"| {mpp} | {tile_count:,} | {1000 * cpu_seconds / tile_count:.2f} "
                f"| {1000 * peer_cpu_seconds / tile_count:.2f} | {peer_cpu_seconds / cpu_seconds:.1f} "
                f"| {peer_seconds / seconds:.1f} |"
            )


@app.command("agreement")
def measure_agreement(
    slide_paths: list[Path],
    mpp: Annotated[float | None, typer.Option("--mpp")] = None,
    model_name: Annotated[str, typer.Option("--model")] = "tumour-demo",
) -> None:
    """Compare the default precision with float32 under a slide model."""
    print("| Slide | Precision | Tiles | Cosine: median, lowest | Rank correlation | Probability: float32, change |")
    print("|---|---|---|---|---|---|")
    with create_temporary_directory() as directory:
        context = Context(directory)
        model = load_slide_model(context, model_name)
        for path in slide_paths:
            exact_file, rounded_file = (
                read_features(ensure_features(context, Slide(path, mpp), model, precision=precision))
                for precision in ("float32", "auto")
            )
            precision, exact, rounded = rounded_file.header.precision, exact_file.features, rounded_file.features
            cosines = compute_cosines(exact, rounded)
            rank_correlation = spearmanr(model.score_tiles(exact), model.score_tiles(rounded)).statistic
            exact_probability, rounded_probability = (
                np.mean([ensemble.predict_bag(features).probability for ensemble in model.ensembles])
                for features in (exact, rounded)
            )
            print(
                f"| {path.stem} | {precision} | {len(exact)} | {np.median(cosines):.5f}, {cosines.min():.5f} "
                f"| {rank_correlation:.4f} | {exact_probability:.3f}, {rounded_probability - exact_probability:+.4f} |"
            )


@app.command("memory")
def measure_memory() -> None:
    """Run `slide heatmap` on synthetic slides of 100,000 × 100,000 pixels at 0.25 µm per pixel."""
    with create_temporary_directory() as directory:
        context = Context(directory)
        model = load_slide_model(context)
        load_encoder(get_encoding_settings(model).find_weights(), "auto")  # The one-time conversion is not measured.
        for tissue_px in (4096, 16_384):
            tissue_box = (16_384, 32_768, 16_384 + tissue_px, 32_768 + tissue_px)
            slide = Slide(write_large_pyramid(directory / "large.tiff", 100_000, tissue_box))
            _, peak_gb = measure_slide_command(directory, "heatmap", slide.path, "--out", directory)
            features = read_features(ensure_features(context, slide, model)).features
            print(f"Encoding and mapping {len(features):,} tiles: {peak_gb:.2f} GB")

        settings, full_path = get_encoding_settings(model), directory / "full.h5"
        tile_size = settings.tiling.compute_level0_size(slide)
        coords = np.argwhere(np.ones((100_000 // tile_size,) * 2)) * tile_size
        blocks = (features[: len(coords) - start] for start in range(0, len(coords), len(features)))
        write_features(full_path, blocks, coords, encoder=settings.encoder, **vars(settings.tiling), slide_mpp=0.25)
        _, peak_gb = measure_slide_command(
            directory, "heatmap", slide.path, "--out", directory, "--features", full_path
        )
        print(f"Mapping stored features that cover the whole slide, {len(coords):,} tiles: {peak_gb:.2f} GB")


if __name__ == "__main__":
    app()
