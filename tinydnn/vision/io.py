"""Image files to and from uint8 tensors of shape (channels, height, width)."""

from __future__ import annotations

import enum
import os
from io import BytesIO
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image, ImageOps, ImageSequence, UnidentifiedImageError

import tinydnn
from tinydnn import Tensor
from tinydnn._types import Device, check_device
from tinydnn.vision.transforms.functional import pil_to_tensor, to_pil_image

__all__ = [
    "ImageReadMode", "decode_gif", "decode_image", "decode_jpeg", "decode_png", "decode_webp",
    "encode_jpeg", "encode_png", "read_file", "read_image", "write_file", "write_jpeg", "write_png",
]  # fmt: skip

_Path = str | os.PathLike[str]
_FORMATS = ("JPEG", "PNG", "GIF", "WEBP")


class ImageReadMode(enum.Enum):
    """The channels that a decoded image is to have."""

    UNCHANGED = 0
    GRAY = 1
    GRAY_ALPHA = 2
    RGB = 3
    RGB_ALPHA = 4
    RGBA = RGB_ALPHA


def read_file(path: _Path) -> Tensor:
    """A file's bytes."""
    return tinydnn.from_numpy(np.fromfile(path, np.uint8))


def write_file(filename: _Path, data: Tensor) -> None:
    """Write a tensor of bytes to a file."""
    Path(filename).write_bytes(_as_bytes("write_file", data))


def decode_image(
    input: Tensor | _Path,
    mode: ImageReadMode | str = ImageReadMode.UNCHANGED,
    apply_exif_orientation: bool = False,
) -> Tensor:
    """Decode a JPEG, PNG, GIF or WebP file, given its path or its bytes."""
    return _decode("decode_image", input, _FORMATS, mode, apply_exif_orientation)


def read_image(
    path: _Path,
    mode: ImageReadMode | str = ImageReadMode.UNCHANGED,
    apply_exif_orientation: bool = False,
) -> Tensor:
    """``decode_image`` of a path."""
    return _decode("read_image", path, _FORMATS, mode, apply_exif_orientation)


def decode_png(
    input: Tensor,
    mode: ImageReadMode | str = ImageReadMode.UNCHANGED,
    apply_exif_orientation: bool = False,
) -> Tensor:
    """Decode the bytes of a PNG file."""
    return _decode("decode_png", input, ("PNG",), mode, apply_exif_orientation)


def decode_jpeg(
    input: Tensor | list[Tensor],
    mode: ImageReadMode | str = ImageReadMode.UNCHANGED,
    device: Device = "cpu",
    apply_exif_orientation: bool = False,
) -> Any:
    """Decode the bytes of a JPEG file, or each of a list."""
    check_device(device)
    if isinstance(input, list):
        return [decode_jpeg(each, mode, device, apply_exif_orientation) for each in input]
    return _decode("decode_jpeg", input, ("JPEG",), mode, apply_exif_orientation)


def decode_gif(input: Tensor) -> Tensor:
    """Decode the bytes of a GIF file to RGB. An animation has a first dim for its frames."""
    return _decode("decode_gif", input, ("GIF",), ImageReadMode.UNCHANGED, False)


def decode_webp(input: Tensor, mode: ImageReadMode | str = ImageReadMode.UNCHANGED) -> Tensor:
    """Decode the bytes of a WebP file."""
    return _decode("decode_webp", input, ("WEBP",), mode, False)


def encode_png(input: Tensor, compression_level: int = 6) -> Tensor:
    """The bytes of a PNG file of the image."""
    if not 0 <= compression_level <= 9:
        raise ValueError(f"encode_png: compression_level must be 0 to 9, got {compression_level}")
    return _encode("encode_png", input, "PNG", compress_level=compression_level)


def encode_jpeg(input: Tensor | list[Tensor], quality: int = 75) -> Any:
    """The bytes of a JPEG file of the image, or of each of a list."""
    if not 1 <= quality <= 100:
        raise ValueError(f"encode_jpeg: quality must be 1 to 100, got {quality}")
    if isinstance(input, list):
        return [encode_jpeg(each, quality) for each in input]
    return _encode("encode_jpeg", input, "JPEG", quality=quality)


def write_png(input: Tensor, filename: _Path, compression_level: int = 6) -> None:
    """Save the image as a PNG file."""
    write_file(filename, encode_png(input, compression_level))


def write_jpeg(input: Tensor, filename: _Path, quality: int = 75) -> None:
    """Save the image as a JPEG file."""
    write_file(filename, encode_jpeg(input, quality))


def _as_bytes(op: str, data: Tensor) -> bytes:
    if not isinstance(data, Tensor) or data.dtype is not tinydnn.uint8 or data.ndim != 1:
        raise RuntimeError(f"{op}: expected a 1-d uint8 tensor of a file's bytes")
    return data.numpy().tobytes()


def _decode(
    op: str, source: Tensor | _Path, formats: tuple[str, ...], mode: ImageReadMode | str, turn: bool
) -> Tensor:
    if isinstance(mode, str) and mode.upper() in ImageReadMode.__members__:
        mode = ImageReadMode[mode.upper()]
    wanted = (None, "L", "LA", "RGB", "RGBA")[ImageReadMode(mode).value]
    name = "the data" if isinstance(source, Tensor) else os.fspath(source)
    data = _as_bytes(op, source) if isinstance(source, Tensor) else Path(source).read_bytes()
    try:
        image = Image.open(BytesIO(data), formats=formats)
        if image.format == "GIF":
            frames = [
                pil_to_tensor(x.convert(wanted or "RGB")) for x in ImageSequence.Iterator(image)
            ]
            return tinydnn.stack(frames).squeeze(0)
        if image.format == "PNG" and data[24] == 16:
            raise RuntimeError(f"{op}: {name} has 16 bits a channel, and tinydnn lacks uint16")
        if wanted == "L":
            image.draft("L", None)  # a JPEG file holds its gray levels
        upright = ImageOps.exif_transpose(image) if turn else image
        if wanted is None and image.mode == "CMYK":  # as stored, which Pillow has inverted
            return 255 - pil_to_tensor(upright)
        wanted = wanted or ("L" if image.mode == "1" else image.mode)
        return pil_to_tensor(upright if wanted == upright.mode else upright.convert(wanted))
    except UnidentifiedImageError:
        raise RuntimeError(f"{op}: {name} is not a {' or '.join(formats)} image") from None
    except (OSError, SyntaxError) as error:
        raise RuntimeError(f"{op}: {name} is damaged: {error}") from None


def _encode(op: str, image: Tensor, format: str, **options: int) -> Tensor:
    if image.dtype is not tinydnn.uint8 or image.ndim != 3 or len(image) not in (1, 3):
        raise RuntimeError(
            f"{op}: expected a uint8 image with 1 or 3 channels, got {image.dtype} of shape "
            f"{tuple(image.shape)}"
        )
    to_pil_image(image).save(file := BytesIO(), format, **options)
    return tinydnn.tensor(np.frombuffer(file.getvalue(), np.uint8))
