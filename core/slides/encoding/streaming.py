"""Reads, classifies and encodes blocks of tiles, with the three stages running concurrently."""

from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager

import numpy as np

from core.slides.encoding.encoder import Encoder
from core.slides.encoding.parts import Part
from core.slides.encoding.recipe import Recipe
from core.slides.encoding.tile_reader import ResizeFunction, TileReader
from core.slides.slide import Slide
from core.slides.tiling import Tiling
from core.slides.tissue import TileClass, classify_tiles
from core.system.cpu import count_compute_threads
from core.system.devices import Device

_MAX_READER_THREADS = 32
_CACHE_BYTES_PER_THREAD = 16 << 20

type Block = tuple[np.ndarray, np.ndarray]  # indices into the slide's candidate tiles, and their coordinates
type ReadBlock = tuple[np.ndarray, np.ndarray, np.ndarray]  # the indices, their classes and the tissue tiles
type ClassCallback = Callable[[np.ndarray], None]  # takes the `TileClass` of each tile of a block


def encode_blocks(
    slide: Slide, tiling: Tiling, encoder: Encoder, blocks: Iterable[Block], on_classified: ClassCallback | None = None
) -> Generator[list[Part]]:
    """Yield the newly finished parts, one per block and in order, after each batch. There may be none.

    Nothing is yielded during a run of blocks without tissue, so `on_classified` is called for every block.
    """
    thread_count = count_compute_threads()
    if encoder.device == Device.CPU:  # The network needs the cores.
        thread_count = max(1, thread_count // 2)
    with read_blocks(slide, tiling, encoder.weights.recipe, encoder.resize_tiles, blocks, thread_count) as results:
        yield from _encode_read_blocks(encoder, results, on_classified)


@contextmanager
def read_blocks(
    slide: Slide, tiling: Tiling, recipe: Recipe, resize: ResizeFunction, blocks: Iterable[Block], thread_count: int
) -> Iterator[Iterator[ReadBlock]]:
    """Start reading ahead at once, and provide the results in order, at the network's input size."""
    reader, slide_mpp = TileReader(slide, tiling, resize), slide.mpp

    def read_block(block: Block) -> ReadBlock:
        indices, coords = block
        tiles, is_readable = reader.read_tiles(coords)
        tile_classes = classify_tiles(tiles, tiling.tile_mpp, slide_mpp)
        tile_classes[~is_readable] = TileClass.UNREADABLE
        if not (is_tissue := tile_classes == TileClass.TISSUE).all():
            tiles = tiles[is_tissue]
        return indices, tile_classes, resize(tiles, recipe.input_px, recipe.resampling) if len(tiles) else tiles

    thread_count = min(thread_count, _MAX_READER_THREADS)
    slide.set_cache_size(max(2, thread_count) * _CACHE_BYTES_PER_THREAD)
    executor = ThreadPoolExecutor(thread_count)
    try:
        yield executor.map(read_block, blocks, buffersize=2 * thread_count)
    finally:
        executor.shutdown(cancel_futures=True)


def _encode_read_blocks(
    encoder: Encoder, results: Iterable[ReadBlock], on_classified: ClassCallback | None
) -> Iterator[list[Part]]:
    submitted: deque[tuple[np.ndarray, np.ndarray, int]] = deque()  # indices, tile classes and tissue tile count
    rows: list[np.ndarray] = []

    def submit_tiles() -> Iterator[np.ndarray]:
        for indices, tile_classes, tiles in results:
            if on_classified:
                on_classified(tile_classes)
            submitted.append((indices, tile_classes, len(tiles)))
            yield tiles

    def pop_finished_parts() -> Iterator[Part]:
        while submitted and submitted[0][2] <= len(rows):
            indices, tile_classes, tile_count = submitted.popleft()
            features = np.array(rows[:tile_count], np.float32)
            del rows[:tile_count]
            yield Part(indices, tile_classes, features, encoder.device, encoder.precision)

    with closing(encoder.encode_blocks(submit_tiles())) as feature_blocks:
        for features in feature_blocks:
            rows.extend(features)
            yield list(pop_finished_parts())
    yield list(pop_finished_parts())
