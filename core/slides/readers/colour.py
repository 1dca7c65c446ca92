"""Converts a slide's pixels to sRGB, the colour space of the encoders and of the tissue rules."""

import io
from itertools import product

import numpy as np
from PIL import Image, ImageCms

_SRGB_TOLERANCE = 2  # of 255. The sRGB profiles in circulation differ by this much.


def parse_profile(content: bytes | None) -> ImageCms.ImageCmsProfile | None:
    try:
        return ImageCms.ImageCmsProfile(io.BytesIO(content)) if content else None
    except OSError:
        return None


def build_srgb_transform(profile: ImageCms.ImageCmsProfile | None) -> ImageCms.ImageCmsTransform | None:
    """Return a transform of RGBA images, or None if `profile` is absent, not an RGB profile or equivalent to sRGB."""
    if profile is None:
        return None
    try:
        intent = ImageCms.Intent(ImageCms.getDefaultIntent(profile))
        transform = ImageCms.buildTransform(profile, ImageCms.createProfile("sRGB"), "RGBA", "RGBA", intent)
    except ImageCms.PyCMSError, ValueError:
        return None
    colours = np.array([[(*colour, 255) for colour in product(range(45, 256, 30), repeat=3)]], np.uint8)
    converted = np.asarray(transform.apply(Image.fromarray(colours)), int)
    return transform if np.percentile(abs(converted - colours), 99) > _SRGB_TOLERANCE else None
