"""A small convolutional network that classifies Fashion-MNIST (Xiao, Rasul and Vollgraf, 2017).

It reads the files of Debian's dataset-fashion-mnist package, or the same four from another folder.
It ends by exporting the model, which needs the onnx package.
"""

from __future__ import annotations

import argparse
import importlib.util
import sys
from pathlib import Path

from tqdm import tqdm

import tinydnn
import tinydnn.nn.functional as F
from tinydnn import Tensor, nn
from tinydnn.utils.data import DataLoader, TensorDataset
from tinydnn.vision.datasets.mnist import read_image_file, read_label_file


def dataset(folder: Path, part: str) -> TensorDataset:
    def find(name: str) -> Path:
        return folder / name if (folder / name).is_file() else folder / f"{name}.gz"

    try:
        images = read_image_file(find(f"{part}-images-idx3-ubyte")).unsqueeze(1)
        return TensorDataset(images, read_label_file(find(f"{part}-labels-idx1-ubyte")))
    except (OSError, RuntimeError) as error:
        sys.exit(f"{error}\nInstall dataset-fashion-mnist, or name a folder.")


def block(inputs: int, outputs: int) -> nn.Module:
    return nn.Sequential(
        nn.Conv2d(inputs, outputs, 3, padding=1, bias=False),
        nn.BatchNorm2d(outputs),
        nn.MaxPool2d(2),
        nn.Hardswish(),
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", nargs="?", type=Path, default="/usr/share/datasets/fashion-mnist")
    parser.add_argument("--epochs", type=int, default=3)
    parser.add_argument("--dtype", choices=["float32", "bfloat16"], default="float32")
    parser.add_argument("--autocast", action="store_true", help="float32 weights, bf16 products")
    parser.add_argument("--compile", action="store_true", help="fuse the training step's kernels")
    parser.add_argument("--output", default="fashion_mnist.onnx", help="where to export the model")
    args = parser.parse_args()
    dtype = getattr(tinydnn, args.dtype)

    if not importlib.util.find_spec("onnx"):
        sys.exit("Exporting the trained model needs the onnx package: pip install onnx")
    tinydnn.manual_seed(0)
    train = DataLoader(dataset(args.folder, "train"), batch_size=128, shuffle=True)
    test_set = dataset(args.folder, "t10k")
    model = nn.Sequential(
        block(1, 32),
        block(32, 64),
        nn.Flatten(),
        nn.Linear(64 * 7 * 7, 128),
        nn.Hardswish(),
        nn.Dropout(0.2),
        nn.Linear(128, 10),
    ).to(dtype)
    optimizer = tinydnn.optim.AdamW(model.parameters(), lr=2e-3)
    schedule = tinydnn.optim.lr_scheduler.CosineAnnealingLR(optimizer, args.epochs * len(train))

    @tinydnn.autocast("cpu", dtype=tinydnn.bfloat16, enabled=args.autocast)
    def predict(images: Tensor) -> Tensor:
        logits: Tensor = model(images.to(dtype) / 255)
        return logits.float()

    @tinydnn.compile(disable=not args.compile)
    def step(images: Tensor, labels: Tensor) -> Tensor:
        optimizer.zero_grad()
        loss = F.cross_entropy(predict(images), labels)
        loss.backward()
        optimizer.step()
        return loss

    for epoch in range(1, args.epochs + 1):
        model.train()
        total = 0.0
        for images, labels in tqdm(train, desc=f"epoch {epoch}", leave=False, disable=None):
            total += step(images, labels).item()
            schedule.step()

        model.eval()
        with tinydnn.no_grad():
            correct = sum(
                (predict(images).argmax(1) == labels).sum().item()
                for images, labels in DataLoader(test_set, batch_size=250)
            )
        accuracy = correct / len(test_set)
        print(f"epoch {epoch}: loss {total / len(train):.4f}, test accuracy {accuracy:.2%}")

    tinydnn.onnx.export(
        predict,
        next(iter(train))[0],
        args.output,
        input_names=["images"],
        output_names=["logits"],
        dynamic_axes={"images": {0: "batch"}},
    )
    print(f"wrote {args.output}")


if __name__ == "__main__":
    main()
