"""Datasets of (image, label) pairs, in the folders that torchvision uses."""

from tinydnn.vision.datasets import utils
from tinydnn.vision.datasets.cifar import CIFAR10, CIFAR100
from tinydnn.vision.datasets.fakedata import FakeData
from tinydnn.vision.datasets.folder import DatasetFolder, ImageFolder
from tinydnn.vision.datasets.mnist import EMNIST, KMNIST, MNIST, FashionMNIST
from tinydnn.vision.datasets.svhn import SVHN
from tinydnn.vision.datasets.vision import VisionDataset

__all__ = [
    "CIFAR10", "CIFAR100", "EMNIST", "KMNIST", "MNIST", "SVHN", "DatasetFolder", "FakeData",
    "FashionMNIST", "ImageFolder", "VisionDataset", "utils",
]  # fmt: skip
