"""The ResNet example, against a ResNet that is spelled out in PyTorch's functions."""

import runpy
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

import tinydnn

EXAMPLE = Path(__file__).parent.parent / "examples/resnet.py"
resnet = runpy.run_path(EXAMPLE)


def pytorchs_logits(torch, weights, x):
    F = torch.nn.functional

    def layer(x, conv, norm, stride):
        kernel = weights[f"{conv}.weight"]
        x = F.conv2d(x, kernel, None, stride, kernel.shape[2] // 2)
        names = ("running_mean", "running_var", "weight", "bias")
        return F.batch_norm(x, *(weights[f"{norm}.{name}"] for name in names))

    x = F.max_pool2d(layer(x, "conv1", "bn1", 2).relu(), 3, 2, 1)
    for block in (f"layer{stage}.{number}" for stage in range(1, 5) for number in range(2)):
        shrinks = f"{block}.downsample.0.weight" in weights
        y = layer(x, f"{block}.conv1", f"{block}.bn1", 1 + shrinks).relu()
        y = layer(y, f"{block}.conv2", f"{block}.bn2", 1)
        x = y + (layer(x, f"{block}.downsample.0", f"{block}.downsample.1", 2) if shrinks else x)
        x = x.relu()
    return F.linear(x.mean((2, 3)), weights["fc.weight"], weights["fc.bias"])


def run(*arguments):
    return subprocess.run([sys.executable, EXAMPLE, *arguments], capture_output=True, text=True)


def test_the_published_weights_give_pytorchs_logits_and_learn_shapes():
    torch, hub = pytest.importorskip("torch"), pytest.importorskip("huggingface_hub")
    from safetensors.torch import load_file

    path = Path(hub.hf_hub_download(resnet["WEIGHTS"], "model.safetensors"))
    pictures = [group[0] for group in resnet["drawn_shapes"](1).values()]
    noise = np.random.default_rng(0).integers(256, size=(224, 224, 3), dtype=np.uint8)
    x = resnet["normalized"](tinydnn.from_numpy(np.stack([*pictures, noise])))
    expected = pytorchs_logits(torch, load_file(path), torch.from_dlpack(x)).numpy()
    model = resnet["pretrained"](path.parent)
    compiled = tinydnn.compile(model, fullgraph=True)
    with tinydnn.no_grad(), tinydnn.profiler.profile() as profile:
        for logits in [model(x), *(compiled(x) for _ in range(4))]:
            np.testing.assert_allclose(logits, expected, rtol=0, atol=1e-3)
    assert "replay" in [row.key for row in profile.key_averages()]
    assert int(run().stdout.split(": ")[1].split("%")[0]) >= 95


def test_it_tunes_the_head_on_a_folder_and_explains_a_wrong_one(tmp_path):
    tinydnn.save(before := resnet["resnet18"]().state_dict(), tmp_path / "model.safetensors")
    for name, mode in (("black", "L"), ("white", "RGBA")):
        (tmp_path / "photos" / name).mkdir(parents=True)
        (tmp_path / "photos" / name / "._1.png").write_bytes(b"a Mac's notes")
        for number in range(5):
            Image.new(mode, (30, 20), name).save(tmp_path / "photos" / name / f"{number}.PNG")
    options = "--weights", tmp_path, "-o", tmp_path / "tuned"
    assert run(tmp_path / "photos", *options).stdout.startswith("black, white: 100% of 2")
    after = tinydnn.load(tmp_path / "tuned")["model"]
    changed = [name for name in before if not tinydnn.equal(before[name], after[name])]
    assert changed == ["fc.weight", "fc.bias"]
    assert "needs a subfolder for each class" in run(tmp_path / "nowhere", *options).stderr


def test_deep_grey_keeps_its_shade_and_a_cut_file_is_named(tmp_path):
    Image.fromarray(np.full((9, 9), 2**15, np.uint16)).save(path := tmp_path / "grey.png")
    assert resnet["read_image"](path).getpixel((0, 0)) == (128, 128, 128)
    path.write_bytes(path.read_bytes()[:50])
    with pytest.raises(ValueError, match=r"grey\.png"):
        resnet["read_image"](path)
