"""Runs an encoder on the CPU with OpenVINO. The converted network is cached, so torch is imported only once."""

import shutil
import sys
import warnings
from collections import deque
from collections.abc import Generator, Iterable
from itertools import chain, cycle, islice
from pathlib import Path
from types import ModuleType
from typing import Any

import numpy as np
import platformdirs
from filelock import FileLock

from core.slides.encoding.calibration_tiles import generate_calibration_tiles
from core.slides.encoding.runtimes.agreement import CHECKED_TILE_COUNT, MIN_COSINE, compute_cosines
from core.slides.encoding.runtimes.bfloat16 import round_to_bfloat16
from core.slides.encoding.runtimes.int8 import quantise_to_int8, select_int8_convolutions
from core.slides.encoding.tile_reader import resize_with_pillow
from core.slides.encoding.weights import EncoderWeights
from core.system.cpu import count_compute_threads
from core.system.devices import Device, DeviceError
from core.system.digests import compute_digest, compute_files_digest
from core.system.errors import ModelError
from core.system.files import create_directory_atomically

_CONVERSION_VERSION = 2  # Part of the cache key of converted networks, not of feature files.
_CALIBRATION_TILE_COUNT = 16
_REQUESTS_PER_THREAD = 4


def import_openvino() -> ModuleType:
    """Import OpenVINO without telemetry: it falls back to a stub if its telemetry package cannot be imported."""
    sys.modules["openvino_telemetry"] = None  # type: ignore[assignment]
    import openvino

    return openvino


def has_bfloat16() -> bool:
    return "BF16" in import_openvino().Core().get_property("CPU", "OPTIMIZATION_CAPABILITIES")


class OpenVinoRuntime:
    """Runs one tile per core with batch size 1. Without bfloat16, "auto" is int8 where that agrees with float32."""

    device = Device.CPU
    resize_tiles = staticmethod(resize_with_pillow)

    def __init__(self, weights: EncoderWeights, precision: str) -> None:
        self.precision = _resolve_precision(precision)
        path = _ensure_converted_network(weights, self.precision)
        self._requests = {self.precision: _create_requests(path, self.precision)}
        if precision == "auto" and self.precision == "float32" and _supports_int8(path):
            self._requests["int8"] = _create_requests(_ensure_converted_network(weights, "int8"), "int8")

    def encode_blocks(self, blocks: Iterable[np.ndarray]) -> Generator[np.ndarray]:
        """Yield the features [1, D] of each tile of `blocks`, in order.

        int8 is checked on the first tiles of every call, so a slide's features do not depend on earlier slides.
        """
        tiles = chain.from_iterable(blocks)
        if "int8" in self._requests and (first_tiles := list(islice(tiles, CHECKED_TILE_COUNT))):
            features = {name: list(_encode_tiles(requests, first_tiles)) for name, requests in self._requests.items()}
            self.precision = "int8" if _features_agree(features["int8"], features["float32"]) else "float32"
            yield from features[self.precision]
        yield from _encode_tiles(self._requests[self.precision], tiles)


def _supports_int8(float32_path: Path) -> bool:
    """int8 has been measured only with OpenVINO's x86 kernels."""
    core = import_openvino().Core()
    is_x86 = core.get_property("CPU", "DEVICE_ARCHITECTURE") == "intel64"
    return is_x86 and bool(select_int8_convolutions(core.read_model(float32_path)))


def _features_agree(actual_rows: list[np.ndarray], expected_rows: list[np.ndarray]) -> bool:
    return bool(compute_cosines(np.concatenate(actual_rows), np.concatenate(expected_rows)).min() > MIN_COSINE)


def _create_requests(network_path: Path, precision: str) -> list[Any]:
    thread_count = count_compute_threads()
    options = _build_compile_options(precision) | {"PERFORMANCE_HINT": "THROUGHPUT", "NUM_STREAMS": thread_count}
    compiled = import_openvino().Core().compile_model(network_path, "CPU", options)
    return [compiled.create_infer_request() for _ in range(_REQUESTS_PER_THREAD * thread_count)]


def _encode_tiles(requests: list[Any], tiles: Iterable[np.ndarray]) -> Generator[np.ndarray]:
    running: deque[Any] = deque()
    try:
        for tile, request in zip(tiles, cycle(requests)):
            request.start_async(tile[None])
            running.append(request)
            if len(running) == len(requests):
                yield _wait_for_features(running.popleft())
        while running:
            yield _wait_for_features(running.popleft())
    finally:
        for request in running:
            request.wait()


def _wait_for_features(request: Any) -> np.ndarray:
    request.wait()
    return np.array(request.get_output_tensor().data, np.float32)


def _resolve_precision(precision: str) -> str:
    if precision == "auto":
        return "bfloat16" if has_bfloat16() else "float32"
    if precision == "float16":
        raise DeviceError("float16 needs a GPU. Use --precision auto or float32.")
    if precision == "bfloat16" and not has_bfloat16():
        raise DeviceError("This CPU has no bfloat16 instructions. Use --precision auto or float32.")
    return precision


def _build_compile_options(precision: str) -> dict[str, Any]:
    return {
        "INFERENCE_PRECISION_HINT": "bf16" if precision == "bfloat16" else "f32",
        "INFERENCE_NUM_THREADS": count_compute_threads(),
        "ENABLE_CPU_PINNING": False,
    }


def _ensure_converted_network(weights: EncoderWeights, precision: str) -> Path:
    """Return the path of the encoder in OpenVINO's format, converting it if it is absent or corrupt."""
    openvino = import_openvino()
    cache_key = compute_digest(weights.digest, openvino.__version__, _CONVERSION_VERSION, precision)[:32]
    path = platformdirs.user_cache_path("neoresponse") / "encoders" / cache_key / "network.xml"
    if not _is_intact(path):
        path.parent.parent.mkdir(parents=True, exist_ok=True)
        with FileLock(path.parent.with_suffix(".lock")):  # Several workers may start concurrently.
            if not _is_intact(path):
                network = (
                    _convert_to_float32(weights) if precision == "float32" else _reduce_precision(weights, precision)
                )
                shutil.rmtree(path.parent, ignore_errors=True)
                with create_directory_atomically(path.parent) as temporary_directory:
                    temporary_path = temporary_directory / path.name
                    openvino.save_model(network, temporary_path, compress_to_fp16=False)
                    temporary_path.with_suffix(".sha256").write_bytes(_compute_network_digest(temporary_path))
    return path


def _is_intact(network_path: Path) -> bool:
    try:
        return network_path.with_suffix(".sha256").read_bytes() == _compute_network_digest(network_path)
    except OSError:
        return False


def _compute_network_digest(network_path: Path) -> bytes:
    return compute_files_digest([network_path, network_path.with_suffix(".bin")]).encode()


def _convert_to_float32(weights: EncoderWeights) -> Any:
    import torch

    from core.slides.encoding.networks.tile_network import TileNetwork

    network = TileNetwork(weights)
    example = torch.zeros((1, weights.input_px, weights.input_px, 3), dtype=torch.uint8)
    with warnings.catch_warnings(action="ignore"), torch.no_grad():
        try:
            program = torch.export.export(network, (example,))
            return import_openvino().convert_model(program, input=list(example.shape))
        except Exception as error:  # torch.export runs the model's own code.
            cause = str(error).strip().partition("\n")[0]
            raise ModelError(f"The encoder '{weights.name}' could not be run on tiles: {cause}") from error


def _reduce_precision(weights: EncoderWeights, precision: str) -> Any:
    openvino = import_openvino()
    network = openvino.Core().read_model(_ensure_converted_network(weights, "float32"))
    tiles = generate_calibration_tiles(_CALIBRATION_TILE_COUNT, weights.input_px)
    round_network = round_to_bfloat16 if precision == "bfloat16" else quantise_to_int8
    round_network(openvino, network, tiles, _build_compile_options("float32"))
    return network
