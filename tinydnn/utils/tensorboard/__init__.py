"""TensorBoard logs, written by tensorboardX."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any

from tinydnn._tensor import Tensor
from tinydnn._types import HALVES

try:
    from tensorboardX import SummaryWriter as _Writer
except ModuleNotFoundError as error:
    if error.name != "tensorboardX":
        raise
    raise ModuleNotFoundError(
        "tinydnn.utils.tensorboard needs tensorboardX; run pip install tensorboardX pillow",
        name=error.name,
    ) from None

__all__ = ["SummaryWriter"]


def _plain(value: Any) -> Any:
    """`value` with NumPy's arrays and Python's numbers in the place of tensors."""
    if isinstance(value, Tensor):
        dense = value.detach().to_dense()
        exact = dense.float() if dense.dtype in HALVES else dense
        return exact.numpy() if exact.ndim else exact.item()
    if isinstance(value, dict):
        return {key: _plain(item) for key, item in value.items()}
    if type(value) in (list, tuple):
        return type(value)(map(_plain, value))
    return value


def _taking_tensors(method: Callable[..., Any]) -> Callable[..., Any]:
    @functools.wraps(method)
    def call(*args: Any, **kwargs: Any) -> Any:
        return method(*_plain(args), **_plain(kwargs))

    return call


class SummaryWriter(_Writer):  # type: ignore[misc]
    """tensorboardX's writer, with PyTorch's arguments and taking tinydnn's tensors."""

    def __init__(
        self,
        log_dir: Any = None,
        comment: str = "",
        purge_step: int | None = None,
        max_queue: int = 10,
        flush_secs: int = 120,
        filename_suffix: str = "",
    ) -> None:
        folder = None if log_dir is None else str(log_dir)
        super().__init__(folder, comment, purge_step, max_queue, flush_secs, filename_suffix)
        self.log_dir = self.logdir

    add_audio = _taking_tensors(_Writer.add_audio)
    add_embedding = _taking_tensors(_Writer.add_embedding)
    add_histogram = _taking_tensors(_Writer.add_histogram)
    add_histogram_raw = _taking_tensors(_Writer.add_histogram_raw)
    add_hparams = _taking_tensors(_Writer.add_hparams)
    add_image = _taking_tensors(_Writer.add_image)
    add_image_with_boxes = _taking_tensors(_Writer.add_image_with_boxes)
    add_images = _taking_tensors(_Writer.add_images)
    add_mesh = _taking_tensors(_Writer.add_mesh)
    add_pr_curve = _taking_tensors(_Writer.add_pr_curve)
    add_pr_curve_raw = _taking_tensors(_Writer.add_pr_curve_raw)
    add_scalar = _taking_tensors(_Writer.add_scalar)
    add_scalars = _taking_tensors(_Writer.add_scalars)
    add_video = _taking_tensors(_Writer.add_video)

    def add_graph(
        self,
        model: Any,
        input_to_model: Any = None,
        verbose: bool = False,
        use_strict_trace: bool = True,
    ) -> None:
        """Draw the ops that gradients would pass through, grouped by module.

        The model is called once, in evaluation mode. It may return lists and dicts, whatever
        `use_strict_trace` is.
        """
        from tinydnn.utils.tensorboard._pytorch_graph import graph

        self._get_file_writer().add_graph(graph(model, input_to_model, verbose, use_strict_trace))
