"""Image classifiers, with torchvision's parameter names and its published weights."""

from tinydnn.vision.models._weights import WeightsEnum, get_model, get_model_weights, get_weight, list_models
from tinydnn.vision.models.resnet import ResNet, ResNet18_Weights, ResNet34_Weights, ResNet50_Weights, ResNet101_Weights, ResNet152_Weights, ResNeXt50_32X4D_Weights, ResNeXt101_32X8D_Weights, Wide_ResNet50_2_Weights, Wide_ResNet101_2_Weights, resnet18, resnet34, resnet50, resnet101, resnet152, resnext50_32x4d, resnext101_32x8d, wide_resnet50_2, wide_resnet101_2
from tinydnn.vision.models.vgg import VGG, VGG11_Weights, VGG11_BN_Weights, vgg11, vgg11_bn, VGG13_Weights, VGG13_BN_Weights, vgg13, vgg13_bn, VGG16_Weights, VGG16_BN_Weights, vgg16, vgg16_bn, VGG19_Weights, VGG19_BN_Weights, vgg19, vgg19_bn

__all__ = [
    "ResNeXt101_32X8D_Weights", "ResNeXt50_32X4D_Weights", "ResNet", "ResNet101_Weights",
    "ResNet152_Weights", "ResNet18_Weights", "ResNet34_Weights", "ResNet50_Weights", "VGG",
    "VGG11_BN_Weights", "VGG11_Weights", "VGG13_BN_Weights", "VGG13_Weights", "VGG16_BN_Weights",
    "VGG16_Weights", "VGG19_BN_Weights", "VGG19_Weights", "WeightsEnum", "Wide_ResNet101_2_Weights",
    "Wide_ResNet50_2_Weights", "get_model", "get_model_weights", "get_weight", "list_models",
    "resnet101", "resnet152", "resnet18", "resnet34", "resnet50", "resnext101_32x8d",
    "resnext50_32x4d", "vgg11", "vgg11_bn", "vgg13", "vgg13_bn", "vgg16", "vgg16_bn", "vgg19",
    "vgg19_bn", "wide_resnet101_2", "wide_resnet50_2",
]  # fmt: skip
