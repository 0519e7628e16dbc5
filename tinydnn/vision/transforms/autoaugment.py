"""The augmentation policies, at the path where torchvision defines them."""

from tinydnn.vision.transforms._policies import RandAugment, TrivialAugmentWide

__all__ = ["RandAugment", "TrivialAugmentWide"]
