"""Queries on an OpenVINO network, for the conversions to a reduced precision."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np


def find_convolutions(model: Any) -> list[Any]:
    """Return the convolutions with constant weights, in topological order."""
    return [node for node in model.get_ordered_ops() if node.get_type_name() == "Convolution" and _has_constant(node)]


def find_following_add(node: Any) -> Any:
    consumers = [target.get_node() for target in node.output(0).get_target_inputs()]
    return consumers[0] if [consumer.get_type_name() for consumer in consumers] == ["Add"] else None


def find_bias_add(convolution: Any) -> Any:
    node = find_following_add(convolution)
    return node if node and _has_constant(node) else None


def compute_node_inputs(
    openvino: Any, model: Any, nodes: Sequence[Any], tiles: Sequence[np.ndarray], options: dict[str, Any]
) -> Iterator[list[np.ndarray]]:
    """Yield the first input of each of `nodes`, for each of `tiles`."""
    input_model = openvino.Model([node.input_value(0) for node in nodes], model.get_parameters())
    compute_inputs = openvino.Core().compile_model(input_model, "CPU", options)
    for tile in tiles:
        inputs = compute_inputs(tile[None])
        yield [inputs[index] for index in range(len(nodes))]


def _has_constant(node: Any) -> bool:
    return bool(node.input_value(1).node.get_type_name() == "Constant")
