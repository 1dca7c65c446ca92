"""Rounds the convolutions of an OpenVINO network to bfloat16, with bias correction.

Most of the rounding error is a shift in the mean of each output channel. It is measured and added back in float32.
"""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from core.slides.encoding.runtimes.graph import (
    compute_node_inputs,
    find_bias_add,
    find_convolutions,
    find_following_add,
)


def round_to_bfloat16(openvino: Any, model: Any, tiles: Sequence[np.ndarray], float32_options: dict[str, Any]) -> None:
    """Modify `model` in place, calibrating on `tiles`."""
    convolutions, ops = find_convolutions(model), openvino.opset13
    if not convolutions:
        return
    means_by_tile = [
        [feature_map.mean(axis=(0, 2, 3)) for feature_map in inputs]
        for inputs in compute_node_inputs(openvino, model, convolutions, tiles, float32_options)
    ]
    for node, input_means in zip(convolutions, zip(*means_by_tile, strict=True), strict=True):
        exact = node.input_value(1).node.get_data()
        rounded = _round_array(exact)
        correction = (exact - rounded).sum(axis=(2, 3)) @ np.mean(input_means, axis=0)
        node.set_argument(1, ops.constant(rounded).output(0))
        _add_bias_correction(ops, node, correction)


def _round_array(values: np.ndarray) -> np.ndarray:
    return ((values.view(np.uint32) + 0x8000) & 0xFFFF0000).view(np.float32)


def _add_bias_correction(ops: Any, convolution: Any, correction: np.ndarray) -> None:
    """Add `correction` and the bias's own rounding error, which is the largest, in a float32 node."""
    correction, last_node = correction.reshape(1, -1, 1, 1), convolution
    if bias_node := find_bias_add(convolution):
        exact = bias_node.input_value(1).node.get_data()
        rounded = _round_array(exact)
        correction, last_node = correction + exact - rounded, bias_node
        bias_node.set_argument(1, ops.constant(rounded).output(0))
    # A residual Add, or else a no-op clamp, stops OpenVINO from fusing the correction into the bias.
    if residual_node := find_following_add(last_node):
        _insert_after(residual_node, lambda output: output + ops.constant(correction))
    else:
        _insert_after(last_node, lambda output: ops.clamp(output, -1e30, 1e30) + ops.constant(correction))


def _insert_after(node: Any, build_node: Callable[[Any], Any]) -> None:
    targets = node.output(0).get_target_inputs()
    inserted = build_node(node)
    for target in targets:
        target.replace_source_output(inserted.output(0))
