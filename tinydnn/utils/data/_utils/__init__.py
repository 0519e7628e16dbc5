"""PyTorch's private path to collation, which many programs import."""

from tinydnn.utils.data._utils import collate

__all__ = ["collate"]
