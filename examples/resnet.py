"""A published ResNet-18 whose head is fine-tuned on new classes.

The weights are timm/resnet18.a1_in1k (Wightman, Touvron and Jégou, "ResNet strikes back"; Apache
2.0). With no folder of images, it learns to tell shapes that it draws.
"""

from __future__ import annotations

import argparse
import sys
from pathlib import Path

import numpy as np
from PIL import Image, ImageDraw, ImageOps

import tinydnn
from tinydnn import Tensor, nn
from tinydnn.nn import functional as F
from tinydnn.utils.data import DataLoader, TensorDataset
from tinydnn.vision.models import ResNet, resnet18

WEIGHTS = "timm/resnet18.a1_in1k"
SIZE = 224
SUFFIXES = (".bmp", ".gif", ".jpeg", ".jpg", ".png", ".tif", ".tiff", ".webp")
MEAN, DEVIATION = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)  # of ImageNet's colours


def pretrained(path: Path | None = None) -> ResNet:
    """From a safetensors file, a folder with model.safetensors, or else Hugging Face."""
    if path is None:
        from huggingface_hub import hf_hub_download

        path = Path(hf_hub_download(WEIGHTS, "model.safetensors"))
    model = resnet18()
    model.load_state_dict(tinydnn.load(path / "model.safetensors" if path.is_dir() else path))
    return model.eval()


def normalized(pixels: Tensor) -> Tensor:
    """(batch, height, width, 3) bytes as the model's input."""
    return ((pixels / 255 - tinydnn.tensor(MEAN)) / tinydnn.tensor(DEVIATION)).permute(0, 3, 1, 2)


def drawn_shapes(count: int = 80) -> dict[str, list[Image.Image]]:
    random = np.random.default_rng(0)

    def shape(sides: int) -> Image.Image:
        ground, ink = (tuple(random.integers(low, low + 110, 3).tolist()) for low in (145, 0))
        image = Image.new("RGB", (SIZE, SIZE), ground)
        circle = (*random.uniform(80, SIZE - 80, 2).tolist(), random.uniform(35, 75))
        ImageDraw.Draw(image).regular_polygon(circle, sides, random.uniform(0, 360), ink)
        return image

    kinds = {"triangle": 3, "square": 4, "circle": 60}
    return {name: [shape(sides) for _ in range(count)] for name, sides in kinds.items()}


def read_image(path: Path) -> Image.Image:
    try:
        with Image.open(path) as file:
            image = ImageOps.exif_transpose(file)
            if image.mode.startswith("I"):  # 16 bits of grey, which convert() would clip
                image = Image.fromarray((np.array(image) >> 8).astype(np.uint8))
            return ImageOps.fit(image.convert("RGB"), (SIZE, SIZE))
    except OSError as error:
        raise ValueError(f"cannot read {path}: {error}") from None


def read_images(folder: Path) -> dict[str, list[Image.Image]]:
    found: dict[str, list[Image.Image]] = {}
    for path in sorted(folder.glob("*/*")):
        hidden = path.name.startswith(".") or path.parent.name.startswith(".")
        if path.suffix.lower() in SUFFIXES and not hidden:
            found.setdefault(path.parent.name, []).append(read_image(path))
    if len(found) < 2 or sum(map(len, found.values())) < 5:
        raise ValueError(f"{folder} needs a subfolder for each class, and five images or more")
    return found


def fine_tune(model: ResNet, images: dict[str, list[Image.Image]], epochs: int) -> None:
    pixels = tinydnn.from_numpy(np.array([each for group in images.values() for each in group]))
    labels = tinydnn.tensor([n for n, group in enumerate(images.values()) for _ in group])

    *layers, _ = model.children()
    headless = nn.Sequential(*layers, nn.Flatten())

    @tinydnn.compile
    @tinydnn.no_grad()
    def body(batch: Tensor) -> Tensor:
        features: Tensor = headless(normalized(batch))
        return features

    # The body stays as it is, so each image's features are computed once.
    features = tinydnn.cat([body(batch) for batch in pixels.split(8)])
    order = tinydnn.randperm(len(labels))
    held_out, used = order[: len(order) // 5], order[len(order) // 5 :]

    model.fc = head = nn.Linear(512, len(images))
    optimizer = tinydnn.optim.AdamW(head.parameters(), lr=0.01)

    @tinydnn.compile
    def step(x: Tensor, y: Tensor) -> None:
        optimizer.zero_grad()
        F.cross_entropy(head(x), y).backward()
        optimizer.step()

    batches = DataLoader(TensorDataset(features[used], labels[used]), batch_size=32, shuffle=True)
    for _ in range(epochs):
        for x, y in batches:
            step(x, y)
    correct = (head(features[held_out]).argmax(1) == labels[held_out]).float().mean()
    print(f"{', '.join(images)}: {correct:.0%} of {len(held_out)} held-out images are right")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("images", nargs="?", type=Path, help="a folder with one for each class")
    parser.add_argument("--weights", type=Path, help="a folder or file (default: Hugging Face)")
    parser.add_argument("--epochs", type=int, default=30)
    parser.add_argument("-o", "--output", type=Path, help="where to save the tuned model")
    args = parser.parse_args()
    if args.output and not args.output.parent.is_dir():
        parser.error(f"there is no folder {args.output.parent}")
    tinydnn.manual_seed(0)
    try:
        images = read_images(args.images) if args.images else drawn_shapes()
        fine_tune(model := pretrained(args.weights), images, args.epochs)
        if args.output:
            tinydnn.save({"classes": list(images), "model": model.state_dict()}, args.output)
    except ImportError as error:
        sys.exit(f'{error}; pass --weights, or run pip install ".[examples]"')
    except (OSError, RuntimeError, ValueError) as error:
        sys.exit(str(error))


if __name__ == "__main__":
    main()
