"""A synthetic H&E slide: a needle core with tumour-like nests, stroma, fat, a pen mark and a blurred region."""

import math
from pathlib import Path

import numpy as np
import platformdirs
from PIL import Image, ImageDraw, ImageFilter, ImageFont

from core.slides.encoding.calibration_tiles import compute_ellipse_outline
from core.slides.slide import Slide
from core.system.files import create_file_atomically

EXAMPLE_MPP = 0.5
_SIZE = (3600, 1800)
_GLASS, _STROMA, _CYTOPLASM = (245, 244, 245), (232, 165, 200), (196, 132, 186)
_NEST_CIRCLES = ((2450, 740, 330), (2850, 680, 230), (1900, 930, 170))  # x, y, radius
_FAT_CIRCLE = (650, 1130, 330)
_BLUR_BOX = (1350, 600, 1650, 900)


def open_example_slide() -> Slide:
    path = _get_example_path()
    if not path.exists():
        with create_file_atomically(path) as temporary_path:
            _draw_example().save(temporary_path, "JPEG", quality=92)
    return Slide(path, EXAMPLE_MPP)


def is_example(slide: Slide) -> bool:
    return slide.path == _get_example_path()


def _get_example_path() -> Path:
    return platformdirs.user_cache_path("neoresponse") / "synthetic-example-1.jpg"


def _draw_example() -> Image.Image:
    rng = np.random.default_rng(0)
    tissue = Image.new("RGB", _SIZE, _STROMA)
    draw = ImageDraw.Draw(tissue)
    _draw_stroma(draw, rng)
    _draw_fat(draw, rng)
    for circle in _NEST_CIRCLES:
        _draw_nest(draw, rng, circle)
    coarse_noise = rng.normal(128, 40, (_SIZE[1] // 3, _SIZE[0] // 3)).clip(0, 255).astype(np.uint8)
    noise = np.asarray(Image.fromarray(coarse_noise).resize(_SIZE, Image.Resampling.BICUBIC), np.int16)[..., None]
    pixels = np.asarray(tissue.filter(ImageFilter.GaussianBlur(0.9)), np.int16) + (noise - 128) // 5
    tissue = Image.fromarray(pixels.clip(0, 255).astype(np.uint8))
    tissue.paste(tissue.crop(_BLUR_BOX).filter(ImageFilter.GaussianBlur(7)), _BLUR_BOX)

    slide = Image.new("RGB", _SIZE, _GLASS)
    slide.paste(tissue, mask=_create_core_mask())
    draw = ImageDraw.Draw(slide)
    draw.arc((2300, 900, 3400, 1620), 10, 120, (30, 130, 110), 70)
    draw.text((120, 110), "SYNTHETIC EXAMPLE", (165, 165, 165), ImageFont.load_default(110))
    return slide


def _create_core_mask() -> Image.Image:
    x = np.linspace(180, _SIZE[0] - 180, 400)
    y = 1200 - 0.17 * x + 40 * np.sin(x / 420)
    half_width = (440 + 25 * np.sin(x / 130) + 10 * np.sin(x / 37)) * (1 - np.linspace(-1, 1, len(x)) ** 8) ** 0.5
    outline = np.vstack([np.column_stack([x, y - half_width]), np.column_stack([x, y + half_width])[::-1]])
    mask = Image.new("L", _SIZE)
    ImageDraw.Draw(mask).polygon(outline.ravel().tolist(), 255)
    return mask


def _draw_stroma(draw: ImageDraw.ImageDraw, rng: np.random.Generator) -> None:
    dx = np.linspace(0, 130, 14)
    for x, y, tone, phase in rng.uniform((-130, 0, -1, 0), (*_SIZE, 1, 7), (26_000, 4)):
        fibre = np.column_stack([x + dx, y + dx * 0.5 * math.sin(x / 300 + y / 170) + 4 * np.sin(dx / 9 + phase)])
        colour = (
            (248, 232, 240) if tone > 0.85 else (round(230 + 10 * tone), round(160 + 34 * tone), round(198 + 16 * tone))
        )
        draw.line(fibre.ravel().tolist(), colour, 3)
    for x, y in rng.uniform((0, 0), _SIZE, (600, 2)):
        draw.polygon(compute_ellipse_outline(x, y, 12, 3, 0.5 * math.sin(x / 300 + y / 170)), (105, 65, 140))


def _draw_fat(draw: ImageDraw.ImageDraw, rng: np.random.Generator) -> None:
    for x, y in _sample_cell_centres(rng, _FAT_CIRCLE, spacing=92):
        draw.polygon(compute_ellipse_outline(x, y, rng.uniform(40, 48), rng.uniform(34, 42), rng.uniform(0, 3)), _GLASS)


def _draw_nest(draw: ImageDraw.ImageDraw, rng: np.random.Generator, circle: tuple[int, int, int]) -> None:
    centres = _sample_cell_centres(rng, circle, spacing=27)
    for x, y in centres:
        tone = int(rng.integers(-12, 12))
        colour = tuple(channel + tone for channel in _CYTOPLASM)
        draw.polygon(compute_ellipse_outline(x, y, 23, 19, rng.uniform(0, 3)), colour)
    for x, y in centres:
        size, angle, tone = rng.uniform(8, 14), rng.uniform(0, 3), int(rng.integers(0, 40))
        membrane = compute_ellipse_outline(x, y, size, size * 0.75, angle)
        draw.polygon(membrane, (84 + tone, 48 + tone, 128 + tone))
        nucleus = compute_ellipse_outline(x, y, size - 2, size * 0.75 - 2, angle)
        draw.polygon(nucleus, (118 + tone, 80 + tone, 155 + tone))
        for dx, dy, radius in rng.uniform((-5, -5, 0.8), (5, 5, 2.2), (5, 3)):
            draw.circle((x + dx, y + dy), radius, (78, 42, 118))


def _sample_cell_centres(rng: np.random.Generator, circle: tuple[int, int, int], spacing: int) -> np.ndarray:
    """Return jittered points [N, 2] of a hexagonal grid inside a lobed circle."""
    x, y, radius = circle
    steps = np.arange(-2 * radius // spacing, 2 * radius // spacing)
    columns, rows = (grid.ravel() for grid in np.meshgrid(steps, steps))
    points = np.column_stack([columns + rows % 2 / 2, rows * 0.87]) * spacing
    points += rng.normal(0, 4, points.shape)
    max_distances = radius * (1 + 0.12 * np.sin(5 * np.arctan2(*points.T) + x))
    return points[np.hypot(*points.T) < max_distances] + (x, y)
