"""The work directory of an unfinished encoding: its candidate tiles, and the results so far in part files."""

import hashlib
from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from zipfile import BadZipFile

import numpy as np

from core.slides.feature_files import TILES_PER_BLOCK
from core.slides.tissue import TileClass
from core.system.errors import InputError
from core.system.files import create_file_atomically

CANDIDATES_FILE = "candidates.npy"


@dataclass(frozen=True)
class Part:
    """The results for some candidate tiles."""

    indices: np.ndarray  # into the candidates
    tile_classes: np.ndarray  # one `TileClass` per index
    features: np.ndarray  # one row per index of class TISSUE
    device: str
    precision: str

    @property
    def tissue_indices(self) -> np.ndarray:
        return self.indices[self.tile_classes == TileClass.TISSUE]


@dataclass(frozen=True)
class PartSummary:
    path: Path
    indices: np.ndarray
    tile_classes: np.ndarray
    device: str
    precision: str


@dataclass(frozen=True)
class PartialFeatures:
    """Tiles that a running or interrupted encoding has finished. Coordinates are top-left x, y in level-0 pixels."""

    name: str  # identifies the part, for `skipped_names`
    candidate_coords: np.ndarray  # every tile of the slide that may be tissue, finished or not
    coords: np.ndarray  # the tissue tiles of this part
    features: np.ndarray  # one row per row of `coords`
    rejected_tiles: np.ndarray  # rows of x, y and `TileClass` for the part's other tiles, including glass


def get_work_directory(output_path: Path, cache_key: str) -> Path:
    return output_path.parent / f".parts-{cache_key}"


def get_part_path(work_directory: Path, indices: np.ndarray) -> Path:
    return work_directory / f"part-{hashlib.sha256(indices.tobytes()).hexdigest()[:16]}.npz"


def read_candidates(work_directory: Path) -> np.ndarray:
    with _report_damaged_progress():
        return np.load(work_directory / CANDIDATES_FILE)


def write_part(work_directory: Path, parts: Sequence[Part]) -> None:
    """Concatenate `parts` into one file."""
    indices = np.concatenate([part.indices for part in parts])
    with create_file_atomically(get_part_path(work_directory, indices)) as path, path.open("wb") as file:
        np.savez(
            file,
            indices=indices,
            tile_classes=np.concatenate([part.tile_classes for part in parts]),
            features=np.concatenate([part.features for part in parts if len(part.features)] or [np.empty((0, 0))]),
            device=join_labels([part.device for part in parts]),
            precision=join_labels([part.precision for part in parts]),
        )


def join_labels(labels: Collection[str]) -> str:
    """Join the distinct devices or precisions, as in "cpu+cuda"."""
    return "+".join(sorted({name for label in labels for name in label.split("+")}))


def read_part_summaries(work_directory: Path) -> list[PartSummary]:
    summaries = []
    for path in _list_part_paths(work_directory):
        with _open_part(path) as arrays:
            labels = str(arrays["device"]), str(arrays["precision"])
            summaries.append(PartSummary(path, arrays["indices"], arrays["tile_classes"], *labels))
    return summaries


def read_sorted_features(summaries: Sequence[PartSummary], tissue_indices: np.ndarray) -> Iterator[np.ndarray]:
    """Yield the features of the ascending `tissue_indices` in blocks. A part is in memory only while it is needed."""
    unread = sorted(summaries, key=lambda summary: -summary.indices.min())
    loaded: list[tuple[np.ndarray, np.ndarray]] = []  # output rows and features
    for start in range(0, len(tissue_indices), TILES_PER_BLOCK):
        stop = min(start + TILES_PER_BLOCK, len(tissue_indices))
        while unread and unread[-1].indices.min() <= tissue_indices[stop - 1]:
            part = _read_part(unread.pop().path)
            if len(part.features):
                loaded.append((np.searchsorted(tissue_indices, part.tissue_indices), part.features))
        block = np.empty((stop - start, loaded[0][1].shape[1]), np.float32)
        for rows, features in loaded:
            is_in_block = (rows >= start) & (rows < stop)
            block[rows[is_in_block] - start] = features[is_in_block]
        yield block
        loaded = [(rows, features) for rows, features in loaded if (rows >= stop).any()]


def read_partial_features(
    output_path: Path, cache_key: str, skipped_names: Collection[str] = ()
) -> Iterator[PartialFeatures]:
    """Yield the finished parts of an encoding to `output_path`, except `skipped_names`, while another process runs it.

    Nothing is yielded before the first part, or once `output_path` is complete.
    """
    work_directory = get_work_directory(output_path, cache_key)
    with suppress(FileNotFoundError, InputError):  # The encoding removes the directory, and reports corrupt parts.
        candidates = read_candidates(work_directory)
        for path in _list_part_paths(work_directory):
            if path.stem not in skipped_names:
                part = _read_part(path)
                tiles = np.column_stack([candidates[part.indices], part.tile_classes])
                is_tissue = part.tile_classes == TileClass.TISSUE
                yield PartialFeatures(path.stem, candidates, tiles[is_tissue, :2], part.features, tiles[~is_tissue])


def _list_part_paths(work_directory: Path) -> list[Path]:
    return sorted(work_directory.glob("part-*.npz"))


def _read_part(path: Path) -> Part:
    with _open_part(path) as arrays:
        labels = str(arrays["device"]), str(arrays["precision"])
        return Part(arrays["indices"], arrays["tile_classes"], arrays["features"], *labels)


@contextmanager
def _open_part(path: Path) -> Iterator[np.lib.npyio.NpzFile]:
    with _report_damaged_progress(), path.open("rb") as file, np.load(file) as arrays:
        yield arrays


@contextmanager
def _report_damaged_progress() -> Iterator[None]:
    """Convert the errors of reading a damaged file in the work directory."""
    try:
        yield
    except (BadZipFile, EOFError, KeyError, ValueError) as error:
        raise InputError("The saved progress was damaged and has been discarded. Start again.") from error
