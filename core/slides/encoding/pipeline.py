"""Encodes one slide to a feature file, in parts that are kept after a cancellation or a crash."""

import shutil
import time
from collections.abc import Callable, Iterable
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import closing, suppress
from dataclasses import replace
from itertools import batched, chain
from pathlib import Path

import numpy as np
from filelock import FileLock

from core.jobs import ProgressCallback, Task, run_tasks
from core.slides.encoding import parts
from core.slides.encoding.encoder import load_encoder
from core.slides.encoding.settings import EncodingSettings
from core.slides.encoding.streaming import Block, encode_blocks
from core.slides.encoding.tile_reader import plan_blocks
from core.slides.feature_files import read_header, verify_features, write_features
from core.slides.slide import Slide
from core.slides.tiling import Tiling, find_candidate_tiles
from core.slides.tissue import TileClass, format_exclusion_counts
from core.system.devices import Device, DeviceError, resolve_device
from core.system.errors import InputError
from core.system.files import create_file_atomically

ENCODING_STAGE = "Encoding tiles"
MAX_UNREADABLE_FRACTION = 0.25
_ALLOWED_UNREADABLE_TILES = 9  # One corrupt tile of the file can overlap this many tiles of the grid.
_MAX_FLOAT32_TILES = 64
_PART_INTERVAL_SECONDS = (0.1, 10.0)  # Between these limits, a tenth of the elapsed time.
_MAX_PART_TILES = 4096
_CLUSTER_TASK_COUNT = 32  # per slide, unless a task would exceed `_MAX_PART_TILES`


def encode_slide(
    slide: Slide,
    output_path: Path,
    settings: EncodingSettings,
    *,
    scheduler: str | None = None,
    progress: ProgressCallback | None = None,
    coarse_first: bool = True,
) -> None:
    """Write the slide's features to `output_path`, in row-major order of the tiles.

    Completed parts are kept in a hidden sibling directory. `coarse_first` makes the first parts a sample of the whole
    slide, for `read_partial_features`, at the cost of decoding some stored tiles twice.
    """
    cache_key = settings.compute_cache_key(slide)
    work_directory = parts.get_work_directory(output_path, cache_key)
    lock_path = output_path.parent / f".parts-{cache_key}.lock"
    output_path.parent.mkdir(parents=True, exist_ok=True)
    try:
        with FileLock(lock_path):
            if has_cache_key(output_path, cache_key):
                return
            try:
                candidates = _load_candidates(slide, settings.tiling, work_directory, progress)
                _encode_pending_tiles(slide, settings, candidates, work_directory, scheduler, progress, coarse_first)
                if settings.compute_cache_key(slide) != cache_key:
                    raise InputError("The slide changed while it was being read. Wait until it is copied in full.")
                _merge_parts(work_directory, candidates, slide, settings, cache_key, output_path)
            except DeviceError:  # Another device can resume.
                raise
            except InputError:  # Unlike a cancellation or a crash, this would recur on resuming.
                shutil.rmtree(work_directory, ignore_errors=True)
                raise
            shutil.rmtree(work_directory)
    finally:
        if not work_directory.exists():
            with suppress(OSError):
                lock_path.unlink()


def has_cache_key(path: Path, cache_key: str) -> bool:
    """Return True if `path` is an intact feature file that was written with `cache_key`."""
    try:
        if read_header(path).cache_key != cache_key:
            return False
        verify_features(path)
    except InputError:
        return False
    return True


def _load_candidates(
    slide: Slide, tiling: Tiling, work_directory: Path, progress: ProgressCallback | None
) -> np.ndarray:
    if not (path := work_directory / parts.CANDIDATES_FILE).exists():
        candidates = find_candidate_tiles(slide, tiling, progress)
        with create_file_atomically(path) as temporary_path, temporary_path.open("wb") as file:
            np.save(file, candidates)
    return parts.read_candidates(work_directory)


def _encode_pending_tiles(
    slide: Slide,
    settings: EncodingSettings,
    candidates: np.ndarray,
    work_directory: Path,
    scheduler: str | None,
    progress: ProgressCallback | None,
    coarse_first: bool,
) -> None:
    is_pending = np.ones(len(candidates), bool)
    for summary in parts.read_part_summaries(work_directory):
        is_pending[summary.indices] = False
    pending_indices = (
        block[is_pending[block]] for block in plan_blocks(slide, settings.tiling, candidates, coarse_first=coarse_first)
    )
    blocks = [(indices, candidates[indices]) for indices in pending_indices if len(indices)]
    if not blocks:
        return
    pending_count, weights_digest = int(is_pending.sum()), settings.find_weights().digest

    def report_progress(completed_count: int, total_count: int, _message: str = "") -> None:
        if progress:
            remaining_count = pending_count - pending_count * completed_count // total_count
            progress(len(candidates) - remaining_count, len(candidates), ENCODING_STAGE)

    # A reduced precision's rounding errors do not average out over a few tiles, for which float32 takes seconds.
    is_small = settings.precision == "auto" and len(candidates) <= _MAX_FLOAT32_TILES
    if is_small and resolve_device(Device.AUTO if scheduler else settings.device) == Device.CPU:
        settings = replace(settings, precision="float32")
    if scheduler:
        tasks = []
        task_count = max(_CLUSTER_TASK_COUNT, pending_count // _MAX_PART_TILES)
        for task_blocks in batched(blocks, max(1, len(blocks) // task_count), strict=False):
            part_path = parts.get_part_path(work_directory, np.concatenate([indices for indices, _ in task_blocks]))
            tasks.append(Task(part_path, _encode_part, (work_directory, slide, settings, weights_digest, task_blocks)))
        run_tasks(tasks, scheduler=scheduler, progress=report_progress)
        return
    encoder = load_encoder(settings.find_weights(), settings.precision, settings.device)
    finished_count = unreadable_count = 0

    def add_finished_tiles(tile_count: int) -> None:
        nonlocal finished_count
        finished_count += tile_count
        report_progress(finished_count, pending_count)

    def add_rejected_tiles(tile_classes: np.ndarray) -> None:
        nonlocal unreadable_count
        unreadable_count += int(np.count_nonzero(tile_classes == TileClass.UNREADABLE))
        _check_unreadable_count(unreadable_count, len(candidates))
        if rejected_count := int(np.count_nonzero(tile_classes != TileClass.TISSUE)):
            add_finished_tiles(rejected_count)

    add_finished_tiles(0)
    with closing(encode_blocks(slide, settings.tiling, encoder, blocks, add_rejected_tiles)) as results:
        _write_parts(results, work_directory, add_finished_tiles)


def _check_unreadable_count(unreadable_count: int, tile_count: int) -> None:
    if unreadable_count > max(_ALLOWED_UNREADABLE_TILES, MAX_UNREADABLE_FRACTION * tile_count):
        raise InputError(
            f"The slide is damaged or truncated: at least {unreadable_count:,} tiles cannot be read. Copy it again."
        )


def _write_parts(results: Iterable[list[parts.Part]], work_directory: Path, on_encoded: Callable[[int], None]) -> None:
    """Write `results` in a background thread: often at first, for a live map, and then in larger parts."""
    min_interval, max_interval = _PART_INTERVAL_SECONDS
    start_time = next_write_time = time.monotonic()
    unwritten: list[parts.Part] = []
    completed_count = written_count = 0
    last_write: Future[None] | None = None
    with ThreadPoolExecutor(1) as writer:
        try:
            for finished_parts in results:
                unwritten += finished_parts
                completed_count += sum(len(part.indices) for part in finished_parts)
                now = time.monotonic()
                is_due = unwritten and now >= next_write_time and (not last_write or last_write.done())
                if is_due or completed_count - written_count >= _MAX_PART_TILES:
                    if last_write:
                        last_write.result()
                    last_write = writer.submit(parts.write_part, work_directory, unwritten)
                    unwritten, written_count = [], completed_count
                    next_write_time = now + min(max((now - start_time) / 10, min_interval), max_interval)
                on_encoded(sum(len(part.features) for part in finished_parts))
        finally:
            if unwritten:
                parts.write_part(work_directory, unwritten)
    if last_write:
        last_write.result()


def _encode_part(
    work_directory: Path, slide: Slide, settings: EncodingSettings, weights_digest: str, blocks: Iterable[Block]
) -> None:
    """The task of a Dask worker, which resolves `settings.device` itself."""
    weights = settings.find_weights()
    if weights.digest != weights_digest:
        raise InputError(f"A worker has different weights for '{weights.name}'. Give every machine the same copy.")
    encoder = load_encoder(weights, settings.precision, settings.device)
    parts.write_part(work_directory, list(chain.from_iterable(encode_blocks(slide, settings.tiling, encoder, blocks))))


def _merge_parts(
    work_directory: Path,
    candidates: np.ndarray,
    slide: Slide,
    settings: EncodingSettings,
    cache_key: str,
    output_path: Path,
) -> None:
    summaries, tile_classes = parts.read_part_summaries(work_directory), np.full(len(candidates), -1, np.int8)
    for summary in summaries:
        tile_classes[summary.indices] = summary.tile_classes
    if (tile_classes < 0).any():
        raise InputError("Part of the saved progress was deleted while the slide was being encoded. Start again.")
    excluded_tiles = np.column_stack([candidates, tile_classes])[tile_classes > TileClass.GLASS]
    _check_unreadable_count((tile_classes == TileClass.UNREADABLE).sum(), (tile_classes != TileClass.GLASS).sum())
    if not (tile_classes == TileClass.TISSUE).any():
        details = f" Left out: {format_exclusion_counts(excluded_tiles)}." if len(excluded_tiles) else ""
        raise InputError(f"No usable tissue was found: the slide is blank, or is not stained with H&E.{details}")
    weights = settings.find_weights()
    write_features(
        output_path,
        parts.read_sorted_features(summaries, np.flatnonzero(tile_classes == TileClass.TISSUE)),
        candidates[tile_classes == TileClass.TISSUE],
        encoder=weights.name,
        encoder_digest=weights.digest,
        device=parts.join_labels([summary.device for summary in summaries]),
        precision=parts.join_labels([summary.precision for summary in summaries]),
        tile_px=settings.tiling.tile_px,
        tile_mpp=settings.tiling.tile_mpp,
        slide_mpp=slide.mpp,
        slide_digest=slide.digest,
        slide_size=slide.size,
        cache_key=cache_key,
        excluded_tiles=excluded_tiles,
        is_profile_applied=slide.is_profile_applied,
    )
