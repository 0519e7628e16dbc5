"""The datasets, from small files in their real formats."""

import gzip
import hashlib
import io
import pickle
import tarfile
import zipfile

import numpy as np
import pytest
from PIL import Image

import tinydnn
from tinydnn.utils.data import DataLoader, Dataset, Subset, default_collate, random_split
from tinydnn.vision import datasets
from tinydnn.vision import transforms as T
from tinydnn.vision.transforms import v2

RANDOM = np.random.default_rng(0)
DIGITS = RANDOM.integers(256, size=(12, 28, 28), dtype=np.uint8)
PHOTOS = RANDOM.integers(256, size=(12, 3, 32, 32), dtype=np.uint8)
LABELS = [3, 1, 4, 1, 5, 9, 2, 6, 5, 3, 5, 0]


def idx(values):
    values = np.array(values, np.uint8)
    return (
        bytes([0, 0, 8, values.ndim]) + np.array(values.shape, ">u4").tobytes() + values.tobytes()
    )


def mnist_files(train="train", test="t10k"):
    return {
        f"{part}-{kind}-ubyte.gz": gzip.compress(idx(values[:count]))
        for part, count in ((train, 12), (test, 5))
        for kind, values in (("images-idx3", DIGITS), ("labels-idx1", LABELS))
    }


def md5(data):
    return hashlib.md5(data).hexdigest()


def write(folder, files):
    folder.mkdir(parents=True, exist_ok=True)
    for name, data in files.items():
        (folder / name).write_bytes(data)


def cifar_with(base, part, **attributes):
    """A class like `base` that expects these contents, and its files."""
    files = {"part": part, "meta": pickle.dumps({"names": list("abcdefghij")}, 2)}
    parts = [["part", md5(part)]]
    meta = {"filename": "meta", "key": "names", "md5": md5(files["meta"])}
    attributes |= {"train_list": parts, "test_list": parts * 2, "meta": meta}
    return type(base.__name__, (base,), attributes), files


@pytest.fixture
def mnist(tmp_path):
    write(tmp_path / "MNIST/raw", mnist_files())
    return datasets.MNIST(tmp_path, transform=T.ToTensor())


@pytest.fixture
def cifar(tmp_path):
    part = pickle.dumps({"data": PHOTOS.reshape(12, -1), "labels": LABELS}, 4)
    kind, files = cifar_with(datasets.CIFAR10, part)
    write(tmp_path / kind.base_folder, files)
    return kind(tmp_path, transform=T.ToTensor())


@pytest.mark.parametrize("kind", [datasets.MNIST, datasets.FashionMNIST, datasets.KMNIST])
def test_mnist_downloads_from_the_mirror_that_works(server, tmp_path, monkeypatch, kind):
    files = mnist_files()
    server.files = files | {f"stale/{name}": b"a web page" for name in files}
    monkeypatch.setattr(kind, "resources", [(name, md5(data)) for name, data in files.items()])
    monkeypatch.setattr(kind, "mirrors", [server.url + "gone/", server.url + "stale/"])
    with pytest.raises(RuntimeError, match="download=True"):
        kind(tmp_path)
    with pytest.raises(RuntimeError, match=r"(?s)404.*checksum"):
        kind(tmp_path, download=True)
    kind.mirrors.append(server.url)
    train = kind(str(tmp_path), download=True, target_transform=str)
    server.files = {}
    assert len(kind(tmp_path, train=False, download=True)) == 5
    assert (tmp_path / kind.__name__ / "raw/train-images-idx3-ubyte").read_bytes() == idx(DIGITS)
    assert (train.data.dtype, train.targets.dtype) == (tinydnn.uint8, tinydnn.int64)
    assert (train.train_data is train.data, train.train_labels.tolist()) == (True, LABELS)
    image, label = train[-2]
    assert (image.mode, np.array(image).tolist(), label) == ("L", DIGITS[-2].tolist(), "5")
    assert train.class_to_idx[train.classes[9]] == 9
    assert "Number of datapoints: 12" in repr(train)


def test_emnist_unpacks_its_splits(server, tmp_path, monkeypatch):
    with zipfile.ZipFile(file := io.BytesIO(), "w") as archive:
        for split in ("letters", "balanced"):
            for name, data in mnist_files(f"emnist-{split}-train", f"emnist-{split}-test").items():
                archive.writestr(f"gzip/{name}", data)
    server.files["gzip.zip"] = file.getvalue()
    monkeypatch.setattr(datasets.EMNIST, "url", server.url + "gzip.zip")
    monkeypatch.setattr(datasets.EMNIST, "md5", md5(file.getvalue()))
    letters = datasets.EMNIST(tmp_path, "letters", download=True)
    balanced = datasets.EMNIST(tmp_path, "balanced", train=False)
    assert (len(letters), letters.classes[1], len(balanced), len(balanced.classes)) == (
        12,
        "a",
        5,
        47,
    )
    with pytest.raises(ValueError, match="split must be"):
        datasets.EMNIST(tmp_path, "words")


@pytest.mark.parametrize("data", [idx(DIGITS)[:-1], idx(LABELS), idx(DIGITS[:3]), b""], ids=len)
def test_a_damaged_mnist_file_is_refused(mnist, tmp_path, data):
    (tmp_path / "MNIST/raw/train-images-idx3-ubyte").write_bytes(data)
    with pytest.raises(RuntimeError, match=r"not a whole IDX|3 images for 12 labels"):
        datasets.MNIST(tmp_path)


def as_python_2_pickles(pixels, key):
    """The real files' form, in which text and bytes are one type."""

    def text(data):
        return b"T" + len(data).to_bytes(4, "little") + data

    dtype = (
        b"cnumpy\ndtype\n" + text(b"u1") + b"K\0K\1\x87R(K\3" + text(b"|") + b"NNNI-1\nI-1\nK\0tb"
    )
    array = (
        b"cnumpy.core.multiarray\n_reconstruct\ncnumpy\nndarray\nK\0\x85" + text(b"b") + b"\x87R"
    )
    state = b"(K\1K\x0cM\0\x0c\x86" + dtype + b"\x89" + text(pixels.tobytes()) + b"tb"
    labels = b"](" + b"".join(b"K" + bytes([label]) for label in LABELS) + b"e"
    return b"\x80\2}(" + text(b"data") + array + state + text(key) + labels + b"u."


@pytest.mark.parametrize(
    ("base", "part"),
    [
        (datasets.CIFAR10, as_python_2_pickles(PHOTOS, b"labels")),
        (datasets.CIFAR100, as_python_2_pickles(PHOTOS, b"fine_labels")),
        (datasets.CIFAR10, pickle.dumps({"data": PHOTOS.reshape(12, -1), "labels": LABELS}, 2)),
    ],
    ids=["10", "100", "written again"],
)
def test_cifar_downloads_and_mends_a_damaged_file(server, tmp_path, base, part):
    kind, files = cifar_with(base, part, url=server.url + "cifar")
    write(tmp_path / "source", files)
    with tarfile.open(fileobj=(file := io.BytesIO()), mode="w:gz") as archive:
        archive.add(tmp_path / "source", kind.base_folder)
    server.files["cifar"], kind.tgz_md5 = file.getvalue(), md5(file.getvalue())
    train = kind(tmp_path, download=True)
    np.testing.assert_array_equal(train.data, PHOTOS.transpose(0, 2, 3, 1))
    np.testing.assert_array_equal(train[2][0], train.data[2])
    assert (train.targets, train.class_to_idx["c"], len(kind(tmp_path, False))) == (LABELS, 2, 24)
    (tmp_path / kind.base_folder / "part").write_bytes(part[:-1])
    with pytest.raises(RuntimeError, match="corrupted"):
        kind(tmp_path)
    assert (len(kind(tmp_path, download=True)), len(server.requests)) == (12, 1)


def test_cifar_runs_nothing_that_a_pickle_names(tmp_path):
    kind, files = cifar_with(datasets.CIFAR10, f"cos\nmkdir\n(V{tmp_path / 'made'}\ntR.".encode())
    write(tmp_path / kind.base_folder, files)
    with pytest.raises(RuntimeError, match=r"names os\.mkdir"):
        kind(tmp_path)
    assert not (tmp_path / "made").exists()


def test_svhn_calls_ten_zero(server, tmp_path, monkeypatch):
    contents = {"X": PHOTOS.transpose(2, 3, 1, 0), "y": np.array([[x or 10] for x in LABELS])}
    pytest.importorskip("scipy.io").savemat(file := io.BytesIO(), contents)
    server.files["t.mat"] = file.getvalue()
    splits = {"test": [server.url + "t.mat", "t.mat", md5(file.getvalue())]}
    monkeypatch.setattr(datasets.SVHN, "split_list", splits)
    svhn = datasets.SVHN(tmp_path, "test", T.PILToTensor(), download=True)
    images, labels = next(iter(DataLoader(svhn, 12)))
    assert images.tolist() == svhn.data.tolist() == PHOTOS.tolist()
    assert (labels.tolist(), svhn[3][0].tolist()) == (LABELS, PHOTOS[3].tolist())


def test_an_image_folder_sorts_its_classes_and_files(tmp_path):
    for shade, name in enumerate(["b/2.PNG", "b/10.png", "b/deep/1.bmp", "a/1.png"]):
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        Image.new("L", (4, 3), shade).save(tmp_path / name)
    (tmp_path / "a/notes.txt").write_text("no image")
    folder = datasets.ImageFolder(tmp_path, T.PILToTensor())
    assert (folder.classes, folder.targets) == (["a", "b"], [0, 1, 1, 1])
    assert [image[:, 0, 0].tolist() for image, _ in folder] == [[x] * 3 for x in (3, 1, 0, 2)]
    with pytest.raises(FileNotFoundError, match="classes b"):
        datasets.DatasetFolder(tmp_path, str, ".txt")
    assert len(datasets.DatasetFolder(tmp_path, str, [".txt"], allow_empty=True)) == 1
    assert len(datasets.ImageFolder(tmp_path, is_valid_file=lambda x: x.endswith("png"))) == 2
    with pytest.raises(FileNotFoundError, match="subfolder"):
        datasets.ImageFolder(tmp_path / "a")
    (tmp_path / "a/1.png").write_bytes((tmp_path / "a/1.png").read_bytes()[:45])
    with pytest.raises(OSError, match=r"1\.png"):
        folder[0]


def test_fake_data_depends_on_the_index_alone():
    before = tinydnn.get_rng_state()
    first, second = (list(datasets.FakeData(9, (3, 4, 5), 2, random_offset=x)) for x in (0, 1))
    assert (first[1:], first[0][0].size, {y for _, y in first}) == (second[:-1], (5, 4), {0, 1})
    assert first[0] != first[1]
    assert tinydnn.equal(before, tinydnn.get_rng_state())


class Doubling(T.Normalize):
    def forward(self, image):
        return super().forward(image) * image.ndim


def hooked(step):
    step.register_forward_hook(lambda _, inputs, output: output + output.mean())
    return step


NORMALIZE = T.Normalize((0.1307,), (0.3081,))
PIPELINES = [
    [T.ToTensor(), NORMALIZE],
    [T.RandomCrop(30, 4), T.RandomHorizontalFlip(), T.ToTensor(), T.Normalize(0.5, 2, True)],
    [T.RandomVerticalFlip(0.3), T.RandomCrop((40, 9), 1, True, 0, "reflect"), T.PILToTensor()],
    [T.Pad((1, 2), 7), T.CenterCrop((25, 41)), T.Compose([T.ToTensor(), T.RandomCrop(9)])],
    *([T.Resize(size, how), T.ToTensor()] for size in (32, (9, 45)) for how in T.InterpolationMode),
    [v2.Compose([v2.ToImage(), v2.RandomHorizontalFlip(), v2.ToDtype(tinydnn.float32, True)])],
    [T.ToTensor(), lambda x: x.sub_(x.mean()).view(-1), T.Lambda(lambda x: {"x": x})],
    [T.ToTensor(), T.RandomErasing(), NORMALIZE],
    [T.RandomRotation(9), T.ToTensor()],
    [lambda image: image.rotate(9), T.ToTensor()],
    [T.RandomHorizontalFlip(0), T.ToTensor(), T.RandomVerticalFlip(1)],
    [T.ToTensor(), Doubling(0, 1)],
    [T.ToTensor(), hooked(T.Normalize(0, 1))],
    [T.ToTensor(), T.Normalize(tinydnn.ones(1, 1, 1, 1), 2)],
]


def assert_loads_as_its_items(dataset):
    tinydnn.manual_seed(1)
    expected = default_collate([dataset[index] for index in range(len(dataset))])
    tinydnn.manual_seed(1)
    found = next(iter(DataLoader(dataset, len(dataset))))
    tinydnn.testing.assert_close(found, expected, rtol=0, atol=0)


@pytest.mark.parametrize("steps", PIPELINES)
def test_a_batch_has_the_bits_that_its_images_get_one_by_one(mnist, cifar, steps):
    for dataset in (mnist, cifar):
        dataset.transform = T.Compose(steps)
        assert_loads_as_its_items(dataset)


@pytest.mark.parametrize("steps", PIPELINES[:4])
def test_common_pipelines_make_no_pil_images(mnist, monkeypatch, steps):
    mnist.transform = T.Compose(steps)
    monkeypatch.delattr(Image, "fromarray")
    assert sum(len(y) for _, y in DataLoader(random_split(mnist, [9, 3])[0], 4, True)) == 9


def test_batches_follow_edits_subclasses_and_wrappers(mnist, cifar):
    class Indexed(datasets.MNIST):
        raw_folder = mnist.raw_folder

        def __getitem__(self, index):
            return *super().__getitem__(index), index

    class Wrapper(Dataset):
        def __getattr__(self, name):
            return getattr(mnist, name)

        def __getitem__(self, index):
            return mnist[index][0] + 1

        def __len__(self):
            return 12

    indexed = Indexed("", transform=T.ToTensor())
    for dataset in (indexed, Subset(indexed, [3, 1]), Wrapper(), Subset(Wrapper(), [3, 1])):
        assert_loads_as_its_items(dataset)
    assert_loads_as_its_items(Subset(mnist, tinydnn.tensor([7, -1, 7])))
    assert_loads_as_its_items(mnist + mnist)
    mnist.data, mnist.targets = mnist.data[mnist.targets == 5], [7, 8, 9]
    mnist.data[0] = 255
    mnist.target_transform = lambda label: -label
    (images, labels), *_ = DataLoader(mnist, 9)
    assert (images[0].min().item(), labels.tolist()) == (1, [-7, -8, -9])
    cifar.data, cifar.targets = list(cifar.data), np.array(LABELS)
    assert_loads_as_its_items(cifar)
    (samples,) = DataLoader(mnist, 9, collate_fn=lambda samples: samples)
    assert [(type(x), x[0].shape, type(x[1])) for x in samples] == [(tuple, (1, 28, 28), int)] * 3
    mnist.data = mnist.data / 255
    with pytest.raises(TypeError, match="must stay uint8"):
        list(DataLoader(mnist))


@pytest.mark.parametrize("context", [None, "fork"])
def test_workers_augment_each_image_anew_and_follow_the_seed(cifar, context):
    cifar.data = cifar.data[[0] * 12]
    cifar.transform = T.Compose([T.RandomCrop(32, 30), T.ToTensor()])
    loader = DataLoader(cifar, 3, num_workers=2, multiprocessing_context=context)

    def two_epochs():
        tinydnn.manual_seed(0)
        return [x.numpy().tobytes() for _ in range(2) for images, _ in loader for x in images]

    assert len(set(first := two_epochs())) == 24
    assert two_epochs() == first
