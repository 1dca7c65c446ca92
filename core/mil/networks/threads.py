"""Thread limits for training and applying the slide networks."""

from collections.abc import Iterator
from contextlib import contextmanager

import torch
from threadpoolctl import threadpool_limits


@contextmanager
def use_single_torch_thread() -> Iterator[None]:
    """The networks are small, and torch's idle threads would busy-wait in competition with NumPy's."""
    thread_count = torch.get_num_threads()
    torch.set_num_threads(1)
    try:
        yield
    finally:
        torch.set_num_threads(thread_count)


@contextmanager
def use_single_thread() -> Iterator[None]:
    """Fits run in parallel on one core each, which also makes their results independent of the core count."""
    torch.set_flush_denormal(True)  # Weight decay drives unused weights to subnormal numbers, which are slow.
    try:
        with use_single_torch_thread(), threadpool_limits(1, "blas"):
            yield
    finally:
        torch.set_flush_denormal(False)
