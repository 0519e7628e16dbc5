"""The transforms of torchvision's v2 API. Most are the same classes as in ``transforms``."""

from tinydnn.vision.transforms._base import Transform
from tinydnn.vision.transforms._color import (
    ColorJitter,
    GaussianBlur,
    Grayscale,
    RandomAdjustSharpness,
    RandomAutocontrast,
    RandomEqualize,
    RandomGrayscale,
    RandomInvert,
    RandomPosterize,
    RandomSolarize,
)
from tinydnn.vision.transforms._containers import RandomApply, RandomChoice, RandomOrder
from tinydnn.vision.transforms._conversion import ConvertImageDtype, Normalize
from tinydnn.vision.transforms._geometry import (
    CenterCrop,
    FiveCrop,
    Pad,
    RandomCrop,
    RandomErasing,
    RandomHorizontalFlip,
    RandomResizedCrop,
    RandomVerticalFlip,
    Resize,
    TenCrop,
)
from tinydnn.vision.transforms._policies import RandAugment, TrivialAugmentWide
from tinydnn.vision.transforms._warps import RandomAffine, RandomPerspective, RandomRotation
from tinydnn.vision.transforms.functional import InterpolationMode
from tinydnn.vision.transforms.v2 import functional
from tinydnn.vision.transforms.v2._mixing import CutMix, MixUp
from tinydnn.vision.transforms.v2._samples import (
    RGB,
    Compose,
    GaussianNoise,
    Identity,
    Lambda,
    PILToTensor,
    ToDtype,
    ToImage,
    ToPILImage,
    ToPureTensor,
    ToTensor,
)

__all__ = [
    "RGB", "CenterCrop", "ColorJitter", "Compose", "ConvertImageDtype", "CutMix", "FiveCrop",
    "GaussianBlur", "GaussianNoise", "Grayscale", "Identity", "InterpolationMode", "Lambda",
    "MixUp", "Normalize", "PILToTensor", "Pad", "RandAugment", "RandomAdjustSharpness",
    "RandomAffine", "RandomApply", "RandomAutocontrast", "RandomChoice", "RandomCrop",
    "RandomEqualize", "RandomErasing", "RandomGrayscale", "RandomHorizontalFlip", "RandomInvert",
    "RandomOrder", "RandomPerspective", "RandomPosterize", "RandomResizedCrop", "RandomRotation",
    "RandomSolarize", "RandomVerticalFlip", "Resize", "TenCrop", "ToDtype", "ToImage", "ToPILImage",
    "ToPureTensor", "ToTensor", "Transform", "TrivialAugmentWide", "functional",
]  # fmt: skip
