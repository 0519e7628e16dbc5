"""Residual networks (He and others, 2015), and their grouped and wide variants."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from typing import Any

from tinydnn import Tensor, nn
from tinydnn.vision.models._weights import Builder, Weights, WeightsEnum, builder

__all__ = [
    "BasicBlock",
    "Bottleneck",
    "ResNeXt50_32X4D_Weights",
    "ResNeXt101_32X8D_Weights",
    "ResNet",
    "ResNet18_Weights",
    "ResNet34_Weights",
    "ResNet50_Weights",
    "ResNet101_Weights",
    "ResNet152_Weights",
    "Wide_ResNet50_2_Weights",
    "Wide_ResNet101_2_Weights",
    "conv1x1",
    "conv3x3",
    "resnet18",
    "resnet34",
    "resnet50",
    "resnet101",
    "resnet152",
    "resnext50_32x4d",
    "resnext101_32x8d",
    "wide_resnet50_2",
    "wide_resnet101_2",
]  # fmt: skip

_Norm = Callable[[int], nn.Module] | None


def conv3x3(
    in_planes: int, out_planes: int, stride: int = 1, groups: int = 1, dilation: int = 1
) -> nn.Conv2d:
    """A 3 by 3 convolution without a bias, padded to keep the size."""
    return nn.Conv2d(in_planes, out_planes, 3, stride, dilation, dilation, groups, bias=False)


def conv1x1(in_planes: int, out_planes: int, stride: int = 1) -> nn.Conv2d:
    """A 1 by 1 convolution without a bias."""
    return nn.Conv2d(in_planes, out_planes, 1, stride, bias=False)


class BasicBlock(nn.Module):
    """Two 3 by 3 convolutions, added to their input."""

    expansion = 1

    def __init__(
        self,
        inplanes: int,
        planes: int,
        stride: int = 1,
        downsample: nn.Module | None = None,
        groups: int = 1,
        base_width: int = 64,
        dilation: int = 1,
        norm_layer: _Norm = None,
    ) -> None:
        super().__init__()
        if (groups, base_width, dilation) != (1, 64, 1):
            raise ValueError("BasicBlock: groups, base_width and dilation need a Bottleneck")
        norm = norm_layer or nn.BatchNorm2d
        self.conv1, self.bn1 = conv3x3(inplanes, planes, stride), norm(planes)
        self.relu = nn.ReLU(inplace=True)
        self.conv2, self.bn2 = conv3x3(planes, planes), norm(planes)
        self.downsample, self.stride = downsample, stride

    def forward(self, x: Tensor) -> Any:
        y = self.bn2(self.conv2(self.relu(self.bn1(self.conv1(x)))))
        return self.relu(y + (x if self.downsample is None else self.downsample(x)))


class Bottleneck(nn.Module):
    """A 3 by 3 convolution on few channels, between two of 1 by 1, added to their input."""

    expansion = 4

    def __init__(
        self,
        inplanes: int,
        planes: int,
        stride: int = 1,
        downsample: nn.Module | None = None,
        groups: int = 1,
        base_width: int = 64,
        dilation: int = 1,
        norm_layer: _Norm = None,
    ) -> None:
        super().__init__()
        norm = norm_layer or nn.BatchNorm2d
        inner, outer = planes * base_width // 64 * groups, planes * self.expansion
        self.conv1, self.bn1 = conv1x1(inplanes, inner), norm(inner)
        self.conv2, self.bn2 = conv3x3(inner, inner, stride, groups, dilation), norm(inner)
        self.conv3, self.bn3 = conv1x1(inner, outer), norm(outer)
        self.relu = nn.ReLU(inplace=True)
        self.downsample, self.stride = downsample, stride

    def forward(self, x: Tensor) -> Any:
        y = self.relu(self.bn1(self.conv1(x)))
        y = self.bn3(self.conv3(self.relu(self.bn2(self.conv2(y)))))
        return self.relu(y + (x if self.downsample is None else self.downsample(x)))


class ResNet(nn.Module):
    """A stem, four stages with `layers` blocks in each, and a linear classifier, ``fc``."""

    def __init__(
        self,
        block: Any,
        layers: Sequence[int],
        num_classes: int = 1000,
        zero_init_residual: bool = False,
        groups: int = 1,
        width_per_group: int = 64,
        replace_stride_with_dilation: Sequence[bool] | None = None,
        norm_layer: _Norm = None,
    ) -> None:
        super().__init__()
        dilates = replace_stride_with_dilation or (False, False, False)
        if len(dilates) != 3:
            raise ValueError(f"ResNet: replace_stride_with_dilation needs 3 flags, got {dilates}")
        self._norm_layer = norm_layer or nn.BatchNorm2d
        self.inplanes, self.dilation, self.groups, self.base_width = 64, 1, groups, width_per_group
        self.conv1, self.bn1 = nn.Conv2d(3, 64, 7, 2, 3, bias=False), self._norm_layer(64)
        self.relu, self.maxpool = nn.ReLU(inplace=True), nn.MaxPool2d(3, 2, 1)
        self.layer1 = self._make_layer(block, 64, layers[0])
        self.layer2 = self._make_layer(block, 128, layers[1], stride=2, dilate=dilates[0])
        self.layer3 = self._make_layer(block, 256, layers[2], stride=2, dilate=dilates[1])
        self.layer4 = self._make_layer(block, 512, layers[3], stride=2, dilate=dilates[2])
        self.avgpool = nn.AdaptiveAvgPool2d((1, 1))
        self.fc = nn.Linear(512 * block.expansion, num_classes)
        for module in self.modules():
            if isinstance(module, nn.Conv2d):
                nn.init.kaiming_normal_(module.weight, mode="fan_out", nonlinearity="relu")
            elif zero_init_residual and isinstance(module, (BasicBlock, Bottleneck)):
                last = module.bn3 if isinstance(module, Bottleneck) else module.bn2
                if last.weight is not None:  # so that the block starts as the identity
                    nn.init.zeros_(last.weight)

    def _make_layer(
        self, block: Any, planes: int, blocks: int, stride: int = 1, dilate: bool = False
    ) -> nn.Sequential:
        """A stage. Its first block changes the shape, at the previous stage's dilation."""
        norm, grouping, before = self._norm_layer, (self.groups, self.base_width), self.dilation
        if dilate:
            self.dilation, stride = before * stride, 1
        inputs, outputs, shortcut = self.inplanes, planes * block.expansion, None
        if stride != 1 or inputs != outputs:
            shortcut = nn.Sequential(conv1x1(inputs, outputs, stride), norm(outputs))
        stage = nn.Sequential(block(inputs, planes, stride, shortcut, *grouping, before, norm))
        for _ in range(blocks - 1):
            stage.append(block(outputs, planes, 1, None, *grouping, self.dilation, norm))
        self.inplanes = outputs
        return stage

    def _forward_impl(self, x: Tensor) -> Any:
        x = self.maxpool(self.relu(self.bn1(self.conv1(x))))
        x = self.layer4(self.layer3(self.layer2(self.layer1(x))))
        return self.fc(self.avgpool(x).flatten(1))

    def forward(self, x: Tensor) -> Any:
        return self._forward_impl(x)


class ResNet18_Weights(WeightsEnum):
    """The published weights of ``resnet18``."""

    IMAGENET1K_V1 = DEFAULT = Weights("resnet18-f37072fd.pth")


class ResNet34_Weights(WeightsEnum):
    """The published weights of ``resnet34``."""

    IMAGENET1K_V1 = DEFAULT = Weights("resnet34-b627a593.pth")


class ResNet50_Weights(WeightsEnum):
    """The published weights of ``resnet50``."""

    IMAGENET1K_V1 = Weights("resnet50-0676ba61.pth")
    IMAGENET1K_V2 = DEFAULT = Weights("resnet50-11ad3fa6.pth", 232)


class ResNet101_Weights(WeightsEnum):
    """The published weights of ``resnet101``."""

    IMAGENET1K_V1 = Weights("resnet101-63fe2227.pth")
    IMAGENET1K_V2 = DEFAULT = Weights("resnet101-cd907fc2.pth", 232)


class ResNet152_Weights(WeightsEnum):
    """The published weights of ``resnet152``."""

    IMAGENET1K_V1 = Weights("resnet152-394f9c45.pth")
    IMAGENET1K_V2 = DEFAULT = Weights("resnet152-f82ba261.pth", 232)


class ResNeXt50_32X4D_Weights(WeightsEnum):
    """The published weights of ``resnext50_32x4d``."""

    IMAGENET1K_V1 = Weights("resnext50_32x4d-7cdf4587.pth")
    IMAGENET1K_V2 = DEFAULT = Weights("resnext50_32x4d-1a0047aa.pth", 232)


class ResNeXt101_32X8D_Weights(WeightsEnum):
    """The published weights of ``resnext101_32x8d``."""

    IMAGENET1K_V1 = Weights("resnext101_32x8d-8ba56ff5.pth")
    IMAGENET1K_V2 = DEFAULT = Weights("resnext101_32x8d-110c445d.pth", 232)


class Wide_ResNet50_2_Weights(WeightsEnum):
    """The published weights of ``wide_resnet50_2``."""

    IMAGENET1K_V1 = Weights("wide_resnet50_2-95faca4d.pth")
    IMAGENET1K_V2 = DEFAULT = Weights("wide_resnet50_2-9ba9bcbe.pth", 232)


class Wide_ResNet101_2_Weights(WeightsEnum):
    """The published weights of ``wide_resnet101_2``."""

    IMAGENET1K_V1 = Weights("wide_resnet101_2-32ee1156.pth")
    IMAGENET1K_V2 = DEFAULT = Weights("wide_resnet101_2-d733dc28.pth", 232)


def _resnet(weights: type[WeightsEnum], block: Any, *layers: int, **fixed: int) -> Builder[ResNet]:
    return builder(weights, functools.partial(ResNet, block, layers), **fixed)


resnet18 = _resnet(ResNet18_Weights, BasicBlock, 2, 2, 2, 2)
resnet34 = _resnet(ResNet34_Weights, BasicBlock, 3, 4, 6, 3)
resnet50 = _resnet(ResNet50_Weights, Bottleneck, 3, 4, 6, 3)
resnet101 = _resnet(ResNet101_Weights, Bottleneck, 3, 4, 23, 3)
resnet152 = _resnet(ResNet152_Weights, Bottleneck, 3, 8, 36, 3)
resnext50_32x4d = _resnet(
    ResNeXt50_32X4D_Weights, Bottleneck, 3, 4, 6, 3, groups=32, width_per_group=4
)
resnext101_32x8d = _resnet(
    ResNeXt101_32X8D_Weights, Bottleneck, 3, 4, 23, 3, groups=32, width_per_group=8
)
wide_resnet50_2 = _resnet(Wide_ResNet50_2_Weights, Bottleneck, 3, 4, 6, 3, width_per_group=128)
wide_resnet101_2 = _resnet(Wide_ResNet101_2_Weights, Bottleneck, 3, 4, 23, 3, width_per_group=128)
