"""Grids of images, and image files."""

import numpy as np
import pytest
from PIL import Image

import tinydnn
from tinydnn.vision import io
from tinydnn.vision.utils import make_grid, save_image

PIXELS = np.random.default_rng(0).integers(256, size=(6, 8, 3), dtype=np.uint8)
BYTES = tinydnn.tensor(PIXELS).permute(2, 0, 1)


def test_a_grid_fills_its_rows_and_scales_as_asked():
    images = tinydnn.arange(6.0).view(3, 1, 1, 2).requires_grad_()
    grid = make_grid(images, nrow=2, padding=1, pad_value=9)
    rows = [[9] * 7, [9, 0, 1, 9, 2, 3, 9], [9] * 7, [9, 4, 5, 9, 9, 9, 9], [9] * 7]
    assert (grid.tolist(), grid.requires_grad) == ([rows] * 3, False)
    for options, expected in [
        ({}, [0, 0.2, 0.4, 0.6, 0.8, 1]),
        ({"scale_each": True}, [0, 1] * 3),
        ({"value_range": (1, 3)}, [0, 0, 0.5, 1, 1, 1]),
    ]:
        found = make_grid(list(images), padding=0, normalize=True, **options)
        assert found[0, 0].tolist() == pytest.approx(expected)
    assert make_grid(images[0, 0]).shape == (3, 1, 2)
    with pytest.raises(ValueError, match="an image or a batch"):
        make_grid(images[None])


def test_a_saved_image_is_rounded_and_read_back(tmp_path):
    save_image((BYTES - 0.4) / 255, tmp_path / "a.png")
    np.testing.assert_array_equal(Image.open(tmp_path / "a.png"), PIXELS)
    assert tinydnn.equal(io.read_image(tmp_path / "a.png"), BYTES)
    data = io.read_file(str(tmp_path / "a.png"))
    assert [len(io.decode_image(data, mode)) for mode in io.ImageReadMode] == [3, 1, 2, 3, 4]
    assert tinydnn.equal(io.decode_png(io.encode_png(BYTES[:1]), "rgb"), BYTES[:1].repeat(3, 1, 1))
    io.write_jpeg(BYTES[:1], tmp_path / "a.jpg", quality=100)
    assert (io.decode_image(tmp_path / "a.jpg").int() - BYTES[:1]).abs().max() <= 2


def test_orientation_and_frames(tmp_path):
    (exif := Image.Exif())[274] = 6
    Image.fromarray(PIXELS).save(tmp_path / "a.png", exif=exif)
    assert io.read_image(tmp_path / "a.png").shape == (3, 6, 8)
    upright = io.read_image(tmp_path / "a.png", apply_exif_orientation=True)
    np.testing.assert_array_equal(upright.permute(1, 2, 0), np.rot90(PIXELS, -1))
    red, blue = (Image.new("RGB", (2, 2), color) for color in ("red", "blue"))
    red.save(tmp_path / "a.gif", save_all=True, append_images=[blue])
    frames = io.decode_gif(io.read_file(tmp_path / "a.gif"))
    assert frames[..., 0, 0].tolist() == [[255, 0, 0], [0, 0, 255]]


def test_bad_files_are_explained(tmp_path):
    data = io.encode_png(BYTES)
    Image.fromarray(np.zeros((2, 2), np.uint16)).save(tmp_path / "deep.png")
    for call, message in [
        (lambda: io.decode_jpeg(data), "not a JPEG"),
        (lambda: io.decode_image(data[:80]), "damaged"),
        (lambda: io.decode_image(BYTES), "1-d uint8"),
        (lambda: io.read_image(tmp_path / "deep.png"), "16 bits"),
        (lambda: io.encode_png(BYTES / 255), "uint8 image"),
    ]:
        with pytest.raises(RuntimeError, match=message):
            call()


def test_without_pillow_the_error_says_how_to_install_it(python):
    code = """
import sys
sys.modules["PIL"] = None
import tinydnn
try:
    import tinydnn.vision
except ImportError as error:
    print(error)
"""
    assert "pip install pillow" in python(code)
