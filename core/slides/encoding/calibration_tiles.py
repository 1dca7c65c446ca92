"""Random H&E-coloured textures, used to calibrate bfloat16 and int8 rounding without real tissue."""

import io

import numpy as np
from PIL import Image, ImageDraw, ImageFilter

_HAEMATOXYLIN = np.array([0.65, 0.75, 0.3])  # RGB optical density
_EOSIN = np.array([0.13, 0.9, 0.3])


def generate_calibration_tiles(tile_count: int, tile_px: int) -> list[np.ndarray]:
    rng = np.random.default_rng(0)
    return [_generate_tile(rng, tile_px) for _ in range(tile_count)]


def _generate_tile(rng: np.random.Generator, tile_px: int) -> np.ndarray:
    zoom = rng.uniform(0.7, 2.2)

    def sample_noise(grain_px: float, *, is_fibrous: bool = True) -> np.ndarray:
        return _generate_noise(rng, tile_px, grain_px * zoom, int(rng.choice([1, 3, 8])) if is_fibrous else 1)

    fibres = 1 + sum(rng.uniform(0.03, 0.3) * sample_noise(grain_px) for grain_px in (1.5, 3, 7, 20))
    nuclei = _generate_nuclei(rng, tile_px, zoom)
    chromatin = nuclei * (1 + sample_noise(2, is_fibrous=False) / 4)
    haematoxylin = (chromatin + rng.uniform(0, 0.3) * fibres) * rng.uniform(0.8, 2.4)
    eosin = fibres * (1 - 0.7 * nuclei) * rng.uniform(0.2, 1.2)
    tissue_noise = sample_noise(int(rng.choice([5, 12, 40, 120]))) + sample_noise(4, is_fibrous=False) / 4
    tissue_mask = np.clip(4 * (tissue_noise + rng.uniform(-0.6, 2.5)), 0, 1)
    density = np.multiply.outer(haematoxylin * tissue_mask, _HAEMATOXYLIN + rng.normal(0, 0.08, 3))
    density += np.multiply.outer(eosin * tissue_mask, _EOSIN + rng.normal(0, 0.07, 3))

    image = Image.fromarray((rng.uniform(230, 255) * np.exp(-density.clip(0))).astype(np.uint8))
    jpeg = io.BytesIO()
    image.filter(ImageFilter.GaussianBlur(rng.uniform(0.3, 1.3))).save(jpeg, "JPEG", quality=int(rng.uniform(50, 95)))
    return np.asarray(Image.open(jpeg))


def _generate_noise(rng: np.random.Generator, tile_px: int, grain_px: float, elongation: int) -> np.ndarray:
    margin = tile_px // 4  # cropped after the rotation
    padded_px = tile_px + 2 * margin
    coarse = rng.normal(size=(max(2, int(padded_px / grain_px / elongation)), max(2, int(padded_px / grain_px))))
    smooth = Image.fromarray(coarse.astype(np.float32)).resize((padded_px, padded_px), Image.Resampling.BICUBIC)
    rotated = smooth.rotate(rng.uniform(0, 180), Image.Resampling.BILINEAR)
    return np.asarray(rotated)[margin:-margin, margin:-margin]


def _generate_nuclei(rng: np.random.Generator, tile_px: int, zoom: float) -> np.ndarray:
    image = Image.new("L", (tile_px, tile_px))
    for _ in range(int(rng.choice([3, 15, 60, 150]) / zoom)):
        radius = rng.uniform(3, 8) * zoom
        x, y = rng.uniform(0, tile_px, 2)
        outline = compute_ellipse_outline(x, y, radius * rng.uniform(1, 1.8), 0.8 * radius, rng.uniform(0, 3))
        ImageDraw.Draw(image).polygon(outline, int(rng.uniform(90, 220)), int(rng.uniform(180, 255)), 2)
    return np.asarray(image) / 255


def compute_ellipse_outline(x: float, y: float, semi_major: float, semi_minor: float, angle: float) -> list[float]:
    """Return the vertices as [x0, y0, x1, y1, ...]. `angle` is in radians."""
    theta = np.linspace(0, 2 * np.pi, 18)
    outline = complex(x, y) + (semi_major * np.cos(theta) + 1j * semi_minor * np.sin(theta)) * np.exp(1j * angle)
    return outline.view(float).tolist()
