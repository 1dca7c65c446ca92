"""Detects a slide whose JPEG tiles are decoded in the wrong colour space, because the file declares the wrong one."""

import numpy as np

from core.system.errors import InputError

_CHROMA_RANGE = (100, 185)  # of Cb and Cr in H&E; glass has 128
_MIN_CHROMA_FRACTION = 0.97
_MAX_MAGENTA_FRACTION = 0.1


class ColourSpaceCheck:
    """Accumulates pixel statistics over the blocks of an overview."""

    def __init__(self) -> None:
        self._pixel_count = self._chroma_count = self._magenta_count = 0
        self._histograms = np.zeros((2, 256), np.int64)  # red, green

    def add_block(self, red: np.ndarray, green: np.ndarray, blue: np.ndarray) -> None:
        is_scanned = np.minimum(np.minimum(red, green), blue) < 255  # Unscanned areas are filled with white.
        red, green, blue = (channel[is_scanned] for channel in (red, green, blue))
        low, high = _CHROMA_RANGE
        self._pixel_count += red.size
        self._chroma_count += int(((np.minimum(green, blue) > low) & (np.maximum(green, blue) < high)).sum())
        self._magenta_count += int(((np.minimum(red, blue) > 250) & (green < 150)).sum())
        self._histograms += [np.bincount(channel, minlength=256) for channel in (red, green)]

    def require_rgb(self) -> None:
        # YCbCr read as RGB has its contrast in red, whereas H&E has most in green. RGB read as YCbCr has magenta glass.
        is_ycbcr = self._chroma_count > _MIN_CHROMA_FRACTION * self._pixel_count and self._has_contrast_in_red()
        if is_ycbcr or self._magenta_count > _MAX_MAGENTA_FRACTION * self._pixel_count:
            raise InputError(
                "The slide's colours are wrong: its file declares another colour space (RGB or YCbCr) than its "
                "tiles have. Export or convert it again."
            )

    def _has_contrast_in_red(self) -> bool:
        red_variance, green_variance = (np.cov(np.arange(256), aweights=row, ddof=0) for row in self._histograms)
        return bool(red_variance > 4 * green_variance)
