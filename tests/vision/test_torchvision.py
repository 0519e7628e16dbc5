"""Results beside the real torchvision's."""

import functools
import inspect

import numpy as np
import pytest
from numpy.testing import assert_allclose
from PIL import Image

import tinydnn
from tinydnn import vision

torchvision = pytest.importorskip("torchvision")
torch = pytest.importorskip("torch")
pytest.importorskip("torchvision.transforms.v2")
pytestmark = pytest.mark.filterwarnings("ignore::DeprecationWarning")

PIXELS = np.random.default_rng(0).integers(256, size=(23, 30, 3), dtype=np.uint8)
PHOTO = Image.fromarray(PIXELS)
CORNERS = [[0, 0], [29, 0], [29, 22], [0, 22]], [[3, 1], [25, 4], [27, 21], [2, 17]]
NEAREST, BILINEAR, BICUBIC = FILTERS = 0, 2, 3
CALLS = [
    *(("resize", size, how) for size in (11, [40], (9, 50)) for how in FILTERS),
    ("resize", 20, BILINEAR, 22), ("resized_crop", 2, -3, 15, 20, [8, 9]),
    *(("pad", p, 1, m) for p in (2, [1, 3], [1, 2, 3, 4]) for m in ("constant", "edge", "reflect")),
    ("pad", [-1, 2, 3, -4], 0, "symmetric"), ("crop", -2, 20, 9, 14), ("hflip",), ("vflip",),
    *(("center_crop", size) for size in (10, 11, 13, [24, 7], [26, 37])),
    ("ten_crop", [8, 9], True),
    *(("rotate", 33.0, how, grow, None, [1]) for how in FILTERS[:2] for grow in (False, True)),
    ("rotate", -100, BILINEAR, False, [4, 7]), ("rotate", 17, BILINEAR, True, [4, 7]),
    ("affine", 21, [1, -2], 1.3, [9, -7]), ("affine", -50, [0, 3], 0.7, 12, BILINEAR, [1], [5, 6]),
    ("perspective", *CORNERS), ("perspective", *CORNERS, BILINEAR, [1]),
    *((f"adjust_{name}", factor) for factor in (0, 0.37, 1.6)
      for name in ("brightness", "contrast", "saturation", "sharpness", "gamma")),
    *(("adjust_hue", factor) for factor in (-0.5, -0.13, 0.31)),
    ("rgb_to_grayscale",), ("invert",), ("autocontrast",), ("solarize", 0.6),
    ("gaussian_blur", [3, 3]), ("gaussian_blur", [5, 3], [0.6, 1.9]),
]  # fmt: skip
MODULES = [
    "transforms", "transforms.functional", "transforms.v2", "datasets", "datasets.folder", "utils",
    "io", "models.resnet",
]  # fmt: skip
# These only move values, or compute them in the same order.
EXACT = ("pad", "crop", "hflip", "vflip", "center_crop", "ten_crop", "invert", "solarize")


def image(library, kind):
    F = library.transforms.functional
    if kind in ("RGB", "L"):
        return PHOTO.convert(kind)
    gray = F.to_tensor(PHOTO.convert("L"))
    return {"bytes": F.pil_to_tensor(PHOTO), "floats": F.to_tensor(PHOTO), "gray": gray[None]}[kind]


def values(result):
    if isinstance(result, tuple):
        return np.stack([values(each) for each in result])
    return np.array(result) if isinstance(result, Image.Image) else result.detach().numpy()


def assert_same(ours, theirs, levels=0):
    """Bytes may be `levels` apart where a sum was rounded the other way."""
    ours, theirs = values(ours), values(theirs)
    assert (ours.shape, ours.dtype) == (theirs.shape, theirs.dtype)
    atol = levels * 2e-5 if ours.dtype.kind == "f" else levels
    assert_allclose(ours.astype(float), theirs.astype(float), rtol=0, atol=atol)


@pytest.mark.parametrize("kind", ["RGB", "L", "bytes", "floats", "gray"])
@pytest.mark.parametrize("spelling", ["functional", "v2.functional"])
@pytest.mark.parametrize("call", CALLS, ids=str)
def test_functions_give_what_pytorchs_give(call, spelling, kind):
    name, *arguments = call
    if (spelling, kind, name) == ("v2.functional", "bytes", "resize") and BICUBIC in arguments:
        spelling = "functional"  # its v2 clips bytes between the two passes; we follow its v1
    found = []
    for library in (vision, torchvision):
        module = functools.reduce(getattr, spelling.split("."), library.transforms)
        found.append(getattr(module, name)(image(library, kind), *arguments))
    exact = name in EXACT or (kind in ("RGB", "L") and name != "gaussian_blur")
    assert_same(*found, levels=0 if exact else 1)


@pytest.mark.parametrize("mode", ["1", "L", "P", "LA", "RGB", "RGBA", "CMYK", "I", "F"])
def test_conversions_give_the_bits_of_pytorchs(mode):
    def results(T):
        tensor = T.ToTensor()(picture := PHOTO.convert(mode))
        yield from (tensor, T.PILToTensor()(picture), T.Pad(2, 1)(picture), T.ToPILImage()(tensor))
        yield T.Normalize((0.1307,), (0.3081,))(tensor.float())

    for pair in zip(results(vision.transforms), results(torchvision.transforms), strict=True):
        assert_same(*pair)


@pytest.mark.parametrize("path", MODULES)
def test_arguments_have_the_names_and_order_of_pytorchs(path):
    ours, theirs = (functools.reduce(getattr, path.split("."), x) for x in (vision, torchvision))
    for name in ours.__all__:
        own, peer = getattr(ours, name), getattr(theirs, name)
        if callable(own) and name not in vision.models.list_models():
            expected = list(inspect.signature(peer).parameters)
            if expected and "Weights" not in name:
                assert list(inspect.signature(own).parameters) == expected, name


def test_datasets_and_weights_have_the_sources_of_pytorchs():
    facts = (
        "mirrors resources classes url md5 tgz_md5 base_folder train_list test_list meta split_list"
    )
    for name in ("MNIST", "FashionMNIST", "KMNIST", "EMNIST", "CIFAR10", "CIFAR100", "SVHN"):
        ours, theirs = getattr(vision.datasets, name), getattr(torchvision.datasets, name)
        for fact in facts.split():
            assert getattr(ours, fact, None) == getattr(theirs, fact, None), (name, fact)
    for name in vision.models.list_models():
        for member, ours in vision.models.get_model_weights(name).__members__.items():
            theirs = torchvision.models.get_model_weights(name)[member]
            assert ours.url == theirs.url
            assert_same(ours.transforms()(PHOTO), theirs.transforms()(PHOTO))


@pytest.mark.parametrize(
    "name", ["resnet18", "resnet34", "resnet50", "resnext50_32x4d", "vgg11_bn"]
)
def test_a_model_with_pytorchs_weights_gives_its_logits(name):
    torch.manual_seed(0)
    ours, theirs = vision.models.get_model(name), torchvision.models.get_model(name)
    layout = [[(n, type(m).__name__) for n, m in x.named_modules()] for x in (ours, theirs)]
    assert layout[0] == layout[1]
    for own, peer in zip(ours.parameters(), theirs.parameters(), strict=True):
        assert own.std().item() == pytest.approx(peer.std().item(), rel=0.1)
    ours.load_state_dict({key: tinydnn.from_dlpack(x) for key, x in theirs.state_dict().items()})
    x = torch.randn(2, 3, 64, 64)
    expected = values(theirs.eval()(x))
    found = values(ours.eval()(tinydnn.from_dlpack(x)))
    assert_allclose(found, expected, rtol=0, atol=1e-4 * abs(expected).max())


@pytest.mark.parametrize(
    "options", [{}, {"nrow": 2, "pad_value": 1}, {"normalize": True, "scale_each": True}]
)
def test_grids_are_pytorchs(tmp_path, options):
    batch = np.random.default_rng(0).normal(size=(5, 1, 4, 6)).astype(np.float32)
    vision.utils.save_image(tinydnn.tensor(batch), tmp_path / "a.png", **options)
    torchvision.utils.save_image(torch.tensor(batch), tmp_path / "b.png", **options)
    assert (tmp_path / "a.png").read_bytes() == (tmp_path / "b.png").read_bytes()


@pytest.mark.parametrize(
    "file",
    [
        "RGB.jpg",
        "L.jpg",
        "CMYK.jpg",
        "RGB.png",
        "RGBA.png",
        "L.png",
        "LA.png",
        "P.png",
        "1.png",
        "RGB.webp",
    ],
)
def test_files_decode_as_with_pytorch(tmp_path, file):
    PHOTO.convert(file.partition(".")[0]).save(path := tmp_path / file)
    for mode in ["UNCHANGED", "RGB", *([] if file in ("RGB.webp", "CMYK.jpg") else ["GRAY"])]:
        found = [library.io.decode_image(path, mode) for library in (vision, torchvision)]
        assert_same(*found, levels=int(mode == "GRAY" and "png" in file))
