"""What programs ask about ONNX while they train. Exporting is not supported."""

__all__ = ["is_in_onnx_export"]


def is_in_onnx_export() -> bool:
    """False."""
    return False
