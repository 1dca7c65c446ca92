"""Quantises the convolutions of an OpenVINO network that tolerate int8. The residual stream stays in float32.

Each input channel has its own range, which is folded into the weights. Weights are rounded with error feedback (GPTQ),
and the remaining shift in the mean of each output channel is subtracted from the bias.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np

from core.slides.encoding.runtimes.graph import compute_node_inputs, find_bias_add, find_convolutions

_MAX_ACTIVATION, _MAX_WEIGHT = 255, 127
_POINTWISE_DOWNSAMPLING = 16
_INK_CHANNEL_ORDERS = ([1, 0, 2], [1, 2, 0], [2, 0, 1])  # Recolour H&E as marking ink, so that ink is not clipped.
_COVARIANCE_DAMPING = 0.1  # as a fraction of the mean variance
_NEIGHBOUR_CORRELATION = 0.7  # assumed between adjacent pixels of a feature map


def select_int8_convolutions(model: Any) -> dict[Any, float]:
    """Map each convolution to quantise to its depth in `model`, from 0 to 1.

    The rule comes from ResNet-50's error per layer. The first block causes over half of the error. Later layers cause
    about equal parts, for which a 3 × 3 convolution saves twice the time of a 1 × 1; those of stage 3 cause the least.
    """
    convolutions, tile_px = find_convolutions(model), model.input().shape[1]
    selected = {}
    for index, node in enumerate(convolutions):
        source, kernel_shape = node.input_value(0), list(node.input_value(1).shape)[2:]
        if index < len(convolutions) // 10 or not _is_quantisable(node):
            continue
        is_in_stage_3 = source.shape[2] == node.output(0).shape[2] == tile_px // _POINTWISE_DOWNSAMPLING
        if kernel_shape == [3, 3] or (kernel_shape == [1, 1] and is_in_stage_3):
            selected[node] = index / len(convolutions)
    return selected


def _is_quantisable(convolution: Any) -> bool:
    """Return True if the input is unsigned with an even channel count, and there is a bias to correct."""
    source = convolution.input_value(0)
    is_unsigned = source.node.get_type_name() == "Relu"
    return bool(
        is_unsigned and source.partial_shape.is_static and source.shape[1] % 2 == 0 and find_bias_add(convolution)
    )


def quantise_to_int8(openvino: Any, model: Any, tiles: Sequence[np.ndarray], float32_options: dict[str, Any]) -> None:
    """Modify `model` in place, calibrating on `tiles`."""
    depths, ink_start = select_int8_convolutions(model), len(tiles) - len(_INK_CHANNEL_ORDERS)
    ink_tiles = [tile.take(order, axis=2) for tile, order in zip(tiles[ink_start:], _INK_CHANNEL_ORDERS, strict=True)]
    tiles = [*tiles[:ink_start], *ink_tiles]
    statistics = [_ChannelStatistics(node.input_value(0).shape[1]) for node in depths]
    for inputs in compute_node_inputs(openvino, model, list(depths), tiles, float32_options):
        for channel_statistics, feature_map in zip(statistics, inputs, strict=True):
            channel_statistics.add_feature_map(feature_map)
    for (node, depth), channel_statistics in zip(depths.items(), statistics, strict=True):
        _quantise_convolution(openvino.opset13, node, channel_statistics, depth)


class _ChannelStatistics:
    def __init__(self, channel_count: int) -> None:
        self.maxima, self._sums = np.zeros((2, channel_count))
        self._products, self._pixel_count = np.zeros((channel_count, channel_count)), 0

    def add_feature_map(self, feature_map: np.ndarray) -> None:
        values = feature_map.reshape(len(self.maxima), -1).astype(np.float64)
        self.maxima = np.maximum(self.maxima, values.max(axis=1))
        self._sums += values.sum(axis=1)
        self._products += values @ values.T
        self._pixel_count += values.shape[1]

    def compute_moments(self) -> tuple[np.ndarray, np.ndarray]:
        """Return the means [C] and the covariance [C, C]."""
        means = self._sums / self._pixel_count
        return means, self._products / self._pixel_count - np.outer(means, means)


def _quantise_convolution(ops: Any, node: Any, statistics: _ChannelStatistics, depth: float) -> None:
    def create_constant(values: Any, shape: tuple[int, ...] = (1, -1, 1, 1)) -> Any:
        return ops.constant(np.reshape(values, shape).astype(np.float32))

    # Real tissue activates channels that the calibration tiles do not, and more so in deep layers.
    ranges = 0.8 * statistics.maxima + (0.4 + 2 * depth**3) * np.quantile(statistics.maxima, 0.99)
    input_steps = np.maximum(ranges, 1e-6) / _MAX_ACTIVATION
    means, covariance = statistics.compute_moments()
    exact = node.input_value(1).node.get_data() * input_steps[:, None, None]
    # AVX2 adds the products of two adjacent channels in int16, so each pair of weights must also fit `_MAX_WEIGHT`.
    bounded = np.concatenate([exact, exact[:, ::2] + exact[:, 1::2]], axis=1)
    weight_steps = np.maximum(np.abs(bounded).max(axis=(1, 2, 3), keepdims=True), 1e-20) / _MAX_WEIGHT
    rounded = _round_kernels(exact / weight_steps, covariance / np.outer(input_steps, input_steps))
    correction = (exact - rounded * weight_steps).sum(axis=(2, 3)) @ (means / input_steps)

    limits = 0 * input_steps, _MAX_ACTIVATION * input_steps, 0, _MAX_ACTIVATION
    inputs = ops.fake_quantize(node.input_value(0), *map(create_constant, limits), _MAX_ACTIVATION + 1)
    weights = ops.convert(ops.constant(rounded), "f32") * create_constant(weight_steps, weight_steps.shape)
    node.set_arguments([inputs.output(0), weights.output(0)])
    bias_node = find_bias_add(node)
    bias = bias_node.input_value(1).node.get_data() + correction.reshape(1, -1, 1, 1)
    bias_node.set_argument(1, create_constant(bias, bias.shape).output(0))


def _round_kernels(weights: np.ndarray, covariance: np.ndarray) -> np.ndarray:
    """Round `weights` [K, C, H, W] to int8 one at a time, so that later ones compensate for the earlier errors.

    The inputs' covariance is modelled as a Kronecker product: `covariance` between channels, a constant decay in space.
    """
    order = np.argsort(-covariance.diagonal(), kind="stable")
    damping = _COVARIANCE_DAMPING * covariance.diagonal().mean() + 1e-6
    channel_feedback = _compute_feedback(covariance[np.ix_(order, order)] + damping * np.eye(len(order)))
    offsets = np.argwhere(np.ones(weights.shape[2:]))
    offset_feedback = _compute_feedback(_NEIGHBOUR_CORRELATION ** np.abs(offsets[:, None] - offsets).sum(axis=2))

    exact = weights.reshape(*weights.shape[:2], -1).T[:, order].copy()  # [offsets, C, K]
    rounded = np.zeros(exact.shape, np.int8)
    for offset in range(len(offsets)):
        targets = exact[offset] + np.tensordot(offset_feedback[offset, :offset], exact[:offset] - rounded[:offset], 1)
        errors = np.zeros(targets.shape)
        for channel, target in enumerate(targets):
            compensated = target + channel_feedback[channel, :channel] @ errors[:channel]
            rounded[offset, channel] = compensated.round().clip(-_MAX_WEIGHT, _MAX_WEIGHT)
            errors[channel] = target - rounded[offset, channel]
    return np.ascontiguousarray(rounded.T[:, np.argsort(order)]).reshape(weights.shape)


def _compute_feedback(covariance: np.ndarray) -> np.ndarray:
    """Return the unit lower triangular L of `covariance` = LᵀDL. Row i weights the errors that value i compensates."""
    factor = np.linalg.cholesky(covariance[::-1, ::-1])[::-1, ::-1]
    return np.ascontiguousarray((factor / factor.diagonal()).T)
