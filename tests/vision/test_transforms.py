"""The transforms, against NumPy, SciPy, colorsys and Pillow."""

import colorsys
import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from PIL import Image

import tinydnn
from tinydnn.vision import transforms as T
from tinydnn.vision.transforms import functional as F
from tinydnn.vision.transforms import v2

PIXELS = np.random.default_rng(0).integers(20, 230, size=(12, 16, 3), dtype=np.uint8)
PIL = Image.fromarray(PIXELS)
BYTES = tinydnn.tensor(PIXELS).permute(2, 0, 1)
FLOATS = BYTES / 255
either = pytest.mark.parametrize("image", [PIL, BYTES], ids=["PIL", "tensor"])


def pixels(image):
    return np.array(image if isinstance(image, Image.Image) else image.permute(1, 2, 0), float)


def test_conversions_keep_the_values():
    expected = PIXELS.transpose(2, 0, 1) / np.float32(255)
    for source in (PIL, PIXELS):
        assert_array_equal(result := T.ToTensor()(source), expected, strict=True)
        assert result.is_contiguous()
    assert T.ToPILImage()(BYTES) == T.ToPILImage()(FLOATS) == PIL
    for mode in ("L", "LA", "RGBA", "CMYK", "I", "F"):
        assert F.to_pil_image(F.pil_to_tensor(PIL.convert(mode)), mode) == PIL.convert(mode)
    assert F.to_tensor(Image.new("1", (1, 1), 1)).tolist() == [[[1]]]
    assert F.to_tensor(Image.fromarray(np.array([[65535]], np.uint16))).item() == 65535
    for dtype in (tinydnn.float32, tinydnn.float64, tinydnn.int32, tinydnn.int64):
        there = F.convert_image_dtype(BYTES, dtype)
        assert tinydnn.equal(F.convert_image_dtype(there, tinydnn.uint8), BYTES)
    assert v2.ToDtype(tinydnn.float32)(BYTES).max() == 229


def test_normalize_follows_its_settings_and_has_a_gradient():
    step = T.Normalize([0.1, 0.2, 0.3], np.array([2, 4, 8]))
    assert_allclose(pixels(step(FLOATS)), (PIXELS / 255 - step.mean) / step.std, atol=1e-7)
    step.std, step.mean[0] = (2, 4, 8), 5
    step(leaf := FLOATS.clone().requires_grad_()).sum().backward()
    assert leaf.grad[:, 0, 0].tolist() == [0.5, 0.25, 0.125]
    assert F.normalize(own := FLOATS.clone(), step.mean, step.std, inplace=True) is own
    assert own[0].max() < -2


@either
def test_crops_pads_and_flips_move_pixels_as_numpy_does(image):
    assert_array_equal(pixels(F.hflip(image)), PIXELS[:, ::-1])
    assert_array_equal(pixels(F.vflip(image)), PIXELS[::-1])
    for mode in ("constant", "edge", "reflect", "symmetric"):
        expected = np.pad(PIXELS[:, 1:], [(2, 4), (0, 3), (0, 0)], mode)
        assert_array_equal(pixels(T.Pad([-1, 2, 3, 4], 0, mode)(image)), expected)
    assert pixels(F.pad(image, (1, 0), (7, 8, 9)))[:, 0].tolist() == [[7, 8, 9]] * 12
    framed = np.pad(PIXELS, [(30, 30), (30, 30), (0, 0)])
    for top, left in [(2, 3), (-2, 13), (-20, 1), (20, -9)]:
        expected = framed[top + 30 : top + 35, left + 30 : left + 36]
        assert_array_equal(pixels(F.crop(image, top, left, 5, 6)), expected)
    assert_array_equal(pixels(T.CenterCrop((15, 9))(image)), framed[29:44, 34:43])
    crops = [pixels(each) for each in T.TenCrop(4)(image)]
    assert_array_equal(crops[1], PIXELS[:4, -4:])
    assert_array_equal(crops[9], PIXELS[4:8, 9:5:-1])


@either
def test_resize_keeps_the_aspect_ratio(image):
    for size, longest, expected in [(6, None, [6, 8]), ([9], 10, [7, 10]), (None, 8, [6, 8])]:
        assert v2.functional.get_size(T.Resize(size, max_size=longest)(image)) == expected
    assert_array_equal(pixels(F.resize(image, 24, Image.NEAREST)), PIXELS.repeat(2, 0).repeat(2, 1))


@either
def test_warps_go_the_right_way(image):
    assert_array_equal(pixels(F.rotate(image, 90, expand=True)), np.rot90(PIXELS))
    assert_array_equal(pixels(F.affine(image, 180, (0, 0), 1, 0)), PIXELS[::-1, ::-1])
    moved = np.pad(PIXELS[1:, :-2], [(0, 1), (2, 0), (0, 0)], constant_values=9)
    assert_array_equal(pixels(F.affine(image, 0, (2, -1), 1, 0, fill=9)), moved)
    square = np.array([[0, 0], [8, 0], [8, 8], [0, 8]])
    assert_array_equal(pixels(F.perspective(image, square, square + [2, -1], "nearest", 9)), moved)  # noqa: RUF005
    sheared = pixels(F.affine(image, 0, (0, 0), 1, 45, center=(0, 0.5)))
    assert_array_equal(sheared[3, :-3], PIXELS[3, 3:])


@pytest.mark.parametrize(
    ("function", "arguments", "levels"),
    [
        *((F.resize, (size, how), 1) for size in (5, (20, 9)) for how in ("bilinear", "bicubic")),
        (F.affine, (21, (1, 2), 1.3, (9, -7)), 0),
        (F.rotate, (33, "nearest", True), 0),
        *((f, (x,), 1) for f in (F.adjust_brightness, F.adjust_saturation) for x in (0.4, 1.5)),
        (F.adjust_contrast, (0.6,), 1),
        (F.adjust_sharpness, (2,), 1),
        (F.adjust_gamma, (1.7, 1.2), 1),
        (F.rgb_to_grayscale, (3,), 1),
        (F.autocontrast, (), 1),
        *((f, (), 0) for f in (F.invert, F.equalize)),
        *((F.posterize, (bits,), 0) for bits in (0, 3, 8)),
        (F.solarize, (100,), 0),
    ],
)
def test_tensors_and_their_batches_get_what_pillow_gives(function, arguments, levels):
    single = function(BYTES, *arguments)
    assert_allclose(pixels(single), pixels(function(PIL, *arguments)), rtol=0, atol=levels)
    batch = function(tinydnn.stack([BYTES // 2, BYTES])[None], *arguments)
    assert_array_equal(batch[0, 1], single, strict=True)


def test_hue_turns_as_in_colorsys():
    def turned(color):
        hue, *rest = colorsys.rgb_to_hsv(*color)
        return colorsys.hsv_to_rgb((hue - 0.3) % 1, *rest)

    colors = FLOATS.clone()
    colors[:, 0, :2] = tinydnn.tensor([0, 0.5])
    expected = np.apply_along_axis(turned, 2, pixels(colors))
    assert_allclose(pixels(F.adjust_hue(colors, -0.3)), expected, atol=1e-6)
    assert_allclose(pixels(F.adjust_hue(PIL, -0.3))[1:], expected[1:] * 255, atol=8)


def test_blur_is_scipys():
    blur = pytest.importorskip("scipy.ndimage").gaussian_filter
    expected = blur(pixels(PIL), (2, 0.7, 0), mode="mirror", radius=(2, 1, 0))
    assert_allclose(pixels(F.gaussian_blur(FLOATS, (3, 5), (0.7, 2))), expected / 255, atol=1e-6)
    assert_allclose(pixels(F.gaussian_blur(PIL, (3, 5), (0.7, 2))), expected, atol=0.501)


RANDOM = [
    T.RandomCrop(9, 2), T.RandomResizedCrop(8), T.RandomHorizontalFlip(), T.RandomVerticalFlip(),
    T.RandomRotation(40), T.RandomAffine(9, (0.2, 0.2), (0.8, 1.2), 9), T.RandomPerspective(),
    T.ColorJitter(0.4, 0.4, 0.4, 0.1), T.RandomGrayscale(0.5), T.GaussianBlur(3), T.RandomInvert(),
    T.RandomPosterize(2), T.RandomSolarize(99), T.RandomAdjustSharpness(3), T.RandomAutocontrast(),
    T.RandAugment(), T.TrivialAugmentWide(), T.RandomApply([T.Pad(1)]),
    T.RandomChoice([T.Pad(1), T.Pad(2)]), T.RandomOrder([T.Pad(1), T.CenterCrop(5)]),
]  # fmt: skip


@pytest.mark.parametrize("step", RANDOM, ids=lambda step: type(step).__name__)
def test_random_choices_follow_the_seed_and_are_shared_within_a_sample(step):
    def results(step, image):
        tinydnn.manual_seed(3)
        return [pixels(step(image)).tobytes() for _ in range(8)]

    for image in (PIL, BYTES):
        assert len(set(first := results(step, image))) > 1
        assert results(pickle.loads(pickle.dumps(step)), image) == first
    for _ in range(4):
        image, rest = step(PIL, {"mask": PIL.copy(), "label": (label := tinydnn.tensor([1]))})
        assert image == rest["mask"]
        assert rest["label"] is label


def test_random_choices_cover_their_ranges():
    corners = {T.RandomCrop.get_params(PIL, (10, 15))[:2] for _ in range(99)}
    assert corners == {(top, left) for top in range(3) for left in range(2)}
    large = tinydnn.empty(1, 300, 400)
    boxes = [T.RandomResizedCrop.get_params(large, (0.1, 0.3), (1, 2)) for _ in range(300)]
    top, left, height, width = np.transpose(boxes)
    assert max(top + height) <= 300 < max(left + width) <= 400
    assert_allclose(np.percentile(height * width / 120_000, [0, 100]), [0.1, 0.3], atol=0.01)
    assert_allclose(np.percentile(width / height, [0, 50, 100]), [1, 2**0.5, 2], atol=0.08)
    assert T.RandomResizedCrop.get_params(large, (2, 3), (1, 1)) == (0, 50, 300, 300)
    assert 70 < sum(T.RandomHorizontalFlip(0.2)(PIL) is not PIL for _ in range(500)) < 130
    choice = T.RandomChoice([lambda x: 0, lambda x: 1, lambda x: 9], [3, 1, 0])
    assert 70 < sum(choice(PIL) for _ in range(400)) < 130
    assert (T.ColorJitter(2, hue=0.1).brightness, T.ColorJitter().hue) == ((0, 3), None)


def test_erasing_and_noise_leave_their_input_alone():
    erased = T.RandomErasing(1, (0.25, 0.25), (0.75, 0.75), (2, 3, 4))(FLOATS)
    rows, columns = np.nonzero(erased[2].numpy() == 4)
    assert (np.ptp(rows), np.ptp(columns), len(rows)) == (5, 7, 48)
    assert T.RandomErasing(1, value="random")(FLOATS).min() < 0
    noise = v2.GaussianNoise(1, 0.5, clip=False)(FLOATS) - FLOATS
    assert_allclose([noise.mean().item(), noise.std().item()], [1, 0.5], atol=0.06)
    assert tinydnn.equal(FLOATS, BYTES / 255)


@pytest.mark.parametrize("kind", [v2.MixUp, v2.CutMix])
def test_labels_are_mixed_as_their_images_are(kind):
    labels = tinydnn.tensor([2, 0, 1])
    images = tinydnn.eye(3)[labels].view(3, 3, 1, 1).repeat(1, 1, 9, 9)
    mixed, shares = kind(alpha=9, num_classes=3)(images, labels)
    assert_allclose(mixed.mean((2, 3)), shares, atol=1e-6)
    assert 0 < shares[1, 2].item() == pytest.approx(1 - shares[1, 0].item())
    again = kind()({"x": images, "labels": tinydnn.eye(3)[labels]})
    assert_allclose(again["x"].mean((2, 3)), again["labels"], atol=1e-6)


def test_v2_passes_over_labels_and_takes_subclasses():
    class Shift(v2.Transform):
        def make_params(self, flat_inputs):
            return {"by": len(flat_inputs)}

        def transform(self, inpt, params):
            return inpt + params["by"]

    steps = [v2.RGB(), v2.ToImage(), v2.ToTensor(), v2.ToDtype(tinydnn.float32, True), Shift()]
    image, label, name = v2.Compose(steps)(PIL, tinydnn.tensor(3), "cat")
    assert (tinydnn.equal(image, FLOATS + 1), label.tolist(), name) == (True, 3, "cat")
    assert v2.Lambda(lambda x: x + 1, int)([1, ("a", 2)]) == [2, ("a", 3)]
    assert "    Pad(padding=1, fill=0" in repr(v2.Compose([v2.Pad(1)]))


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda: v2.Resize(4)(BYTES, BYTES), TypeError, "lacks tv_tensors"),
        (lambda: v2.Resize(4)(tinydnn.tensor(1), BYTES), TypeError, "lacks tv_tensors"),
        (lambda: v2.Resize(4)(PIL, BYTES), TypeError, "lacks tv_tensors"),
        (lambda: v2.Pad(1, {"others": 0})(PIL), TypeError, "lacks tv_tensors"),
        (lambda: v2.ToDtype({"others": None}), ValueError, "lacks tv_tensors"),
        (lambda: tinydnn.vision.tv_tensors, AttributeError, "lacks"),
        (lambda: v2.RandomCrop(4)(PIL, PIL.resize((5, 5))), ValueError, "differ in size"),
        (lambda: T.Resize(4)(PIXELS), TypeError, "got ndarray"),
        (lambda: T.ToTensor()(BYTES), TypeError, "got Tensor"),
        (lambda: T.Normalize(0, 1)(PIL), TypeError, "ToTensor first"),
        (lambda: T.Normalize(0, 0)(FLOATS), ValueError, "zero"),
        (lambda: T.Normalize([0, 0, 0], 1)(FLOATS[:1]), RuntimeError, "3 values.*1 channels"),
        (lambda: T.RandomCrop(13)(PIL), ValueError, "pad_if_needed"),
        (lambda: T.Resize((4, 4), max_size=9), ValueError, "shorter edge"),
        (lambda: F.resize(BYTES, 4, "lanczos"), ValueError, "interpolation"),
        (lambda: F.pad(PIL, 1, 0, "wrap"), ValueError, "padding_mode"),
        (lambda: F.adjust_hue(BYTES[:2], 0), TypeError, "1 or 3"),
        (lambda: F.convert_image_dtype(FLOATS, tinydnn.int32), RuntimeError, "range"),
        (lambda: T.ColorJitter(hue=0.6), ValueError, "hue"),
        (lambda: T.RandomRotation(-1), ValueError, "degrees"),
        (lambda: T.RandomInvert(2), ValueError, "p must"),
        (lambda: v2.MixUp()(FLOATS[None], tinydnn.tensor([0])), ValueError, "num_classes"),
    ],
)
def test_what_cannot_be_honoured_is_refused(call, error, message):
    with pytest.raises(error, match=message):
        call()


def test_transforms_import_from_the_modules_where_torchvision_defines_them(python):
    code = """
import tinydnn
tinydnn.install_as_torch()
from torchvision.transforms import autoaugment, transforms
from torchvision.transforms.transforms import Compose
import torchvision.transforms as package
found = {n: getattr(module, n) for module in (autoaugment, transforms) for n in module.__all__}
print([name for name in package.__all__ if found.get(name) is not getattr(package, name)])
"""
    assert python(code) == "['functional', 'v2']\n"
