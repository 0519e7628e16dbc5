"""VGG networks (Simonyan and Zisserman, 2014), with and without batch norm."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from tinydnn import Tensor, nn
from tinydnn.vision.models._weights import Builder, Weights, WeightsEnum, builder

__all__ = [
    "VGG", "VGG11_BN_Weights", "VGG11_Weights", "VGG13_BN_Weights", "VGG13_Weights",
    "VGG16_BN_Weights", "VGG16_Weights", "VGG19_BN_Weights", "VGG19_Weights", "cfgs", "make_layers",
    "vgg11", "vgg11_bn", "vgg13", "vgg13_bn", "vgg16", "vgg16_bn", "vgg19", "vgg19_bn",
]  # fmt: skip


def _configuration(*depths: int) -> list[int | str]:
    entries: list[int | str] = []
    for channels, depth in zip((64, 128, 256, 512, 512), depths, strict=True):
        entries += [*[channels] * depth, "M"]
    return entries


cfgs = {
    "A": _configuration(1, 1, 2, 2, 2),
    "B": _configuration(2, 2, 2, 2, 2),
    "D": _configuration(2, 2, 3, 3, 3),
    "E": _configuration(2, 2, 4, 4, 4),
}


def make_layers(cfg: Sequence[int | str], batch_norm: bool = False) -> nn.Sequential:
    """For each number a 3 by 3 convolution with that many channels, and for each "M" a pooling."""
    layers, channels = nn.Sequential(), 3
    for entry in cfg:
        if entry == "M":
            layers.append(nn.MaxPool2d(2, 2))
            continue
        layers.append(nn.Conv2d(channels, channels := int(entry), 3, padding=1))
        if batch_norm:
            layers.append(nn.BatchNorm2d(channels))
        layers.append(nn.ReLU(inplace=True))
    return layers


class VGG(nn.Module):
    """`features` with 512 channels, pooled to 7 by 7, and a classifier of three linear layers."""

    def __init__(
        self,
        features: nn.Module,
        num_classes: int = 1000,
        init_weights: bool = True,
        dropout: float = 0.5,
    ) -> None:
        super().__init__()
        self.features, self.avgpool = features, nn.AdaptiveAvgPool2d((7, 7))
        self.classifier = nn.Sequential()
        for inputs in (512 * 7 * 7, 4096):
            self.classifier.extend([nn.Linear(inputs, 4096), nn.ReLU(True), nn.Dropout(dropout)])
        self.classifier.append(nn.Linear(4096, num_classes))
        for module in self.modules() if init_weights else ():
            if isinstance(module, nn.Conv2d):
                nn.init.kaiming_normal_(module.weight, mode="fan_out", nonlinearity="relu")
            elif isinstance(module, nn.Linear):
                nn.init.normal_(module.weight, 0, 0.01)
            if isinstance(module, (nn.Conv2d, nn.Linear)) and module.bias is not None:
                nn.init.zeros_(module.bias)

    def forward(self, x: Tensor) -> Any:
        return self.classifier(self.avgpool(self.features(x)).flatten(1))


class VGG11_Weights(WeightsEnum):
    """The published weights of ``vgg11``."""

    IMAGENET1K_V1 = DEFAULT = Weights("vgg11-8a719046.pth")


class VGG11_BN_Weights(WeightsEnum):
    """The published weights of ``vgg11_bn``."""

    IMAGENET1K_V1 = DEFAULT = Weights("vgg11_bn-6002323d.pth")


class VGG13_Weights(WeightsEnum):
    """The published weights of ``vgg13``."""

    IMAGENET1K_V1 = DEFAULT = Weights("vgg13-19584684.pth")


class VGG13_BN_Weights(WeightsEnum):
    """The published weights of ``vgg13_bn``."""

    IMAGENET1K_V1 = DEFAULT = Weights("vgg13_bn-abd245e5.pth")


class VGG16_Weights(WeightsEnum):
    """The published weights of ``vgg16``."""

    IMAGENET1K_V1 = DEFAULT = Weights("vgg16-397923af.pth")


class VGG16_BN_Weights(WeightsEnum):
    """The published weights of ``vgg16_bn``."""

    IMAGENET1K_V1 = DEFAULT = Weights("vgg16_bn-6c64b313.pth")


class VGG19_Weights(WeightsEnum):
    """The published weights of ``vgg19``."""

    IMAGENET1K_V1 = DEFAULT = Weights("vgg19-dcbb9e9d.pth")


class VGG19_BN_Weights(WeightsEnum):
    """The published weights of ``vgg19_bn``."""

    IMAGENET1K_V1 = DEFAULT = Weights("vgg19_bn-c79401a0.pth")


def _vgg(weights: type[WeightsEnum], cfg: str, batch_norm: bool = False) -> Builder[VGG]:
    return builder(weights, lambda **options: VGG(make_layers(cfgs[cfg], batch_norm), **options))


vgg11, vgg11_bn = _vgg(VGG11_Weights, "A"), _vgg(VGG11_BN_Weights, "A", True)
vgg13, vgg13_bn = _vgg(VGG13_Weights, "B"), _vgg(VGG13_BN_Weights, "B", True)
vgg16, vgg16_bn = _vgg(VGG16_Weights, "D"), _vgg(VGG16_BN_Weights, "D", True)
vgg19, vgg19_bn = _vgg(VGG19_Weights, "E"), _vgg(VGG19_BN_Weights, "E", True)
