"""The models' sizes, names, initial weights and published weights."""

import hashlib
import io
import pickle

import pytest
from PIL import Image

import tinydnn
from tinydnn import nn
from tinydnn.vision import models
from tinydnn.vision.models import _weights
from tinydnn.vision.models.resnet import Bottleneck


def size(model):
    return sum(parameter.numel() for parameter in model.parameters())


@pytest.mark.parametrize(
    ("name", "count"),
    [("resnet18", 11_689_512), ("resnet50", 25_557_032), ("resnext50_32x4d", 25_028_904)],
)
def test_a_resnet_has_the_published_size_and_starts_as_hes_paper_says(name, count):
    model = models.get_model(name)
    assert size(model) == count
    assert model.state_dict()["layer2.0.downsample.1.running_var"].min() == 1
    assert model.conv1.weight.std().item() == pytest.approx((2 / 64 / 49) ** 0.5, rel=0.05)


def test_a_resnet_takes_its_options_and_trains():
    options = {"zero_init_residual": True, "replace_stride_with_dilation": [False, True, True]}
    model = models.ResNet(Bottleneck, [1, 1, 2, 1], 5, width_per_group=8, **options)
    assert [block.conv2.dilation for block in (*model.layer3, *model.layer4)] == [
        (1, 1),
        (2, 2),
        (2, 2),
    ]
    x = tinydnn.randn(2, 3, 32, 32)
    assert nn.Sequential(*list(model.children())[:-2])(x).shape == (2, 2048, 4, 4)
    assert tinydnn.equal(model.layer3[1](y := tinydnn.rand(2, 1024, 2, 2)), y)
    nn.functional.cross_entropy(model(x), tinydnn.tensor([0, 4])).backward()
    assert model.conv1.weight.grad.abs().max() > 0


def test_vgg_has_the_published_size_and_places():
    model = models.vgg11_bn(init_weights=False).eval()
    assert size(model) == 132_868_840
    assert {"features.25.weight", "classifier.6.bias"} <= model.state_dict().keys()
    assert model(tinydnn.zeros(1, 3, 32, 32)).shape == (1, 1000)
    assert len(models.vgg.make_layers(models.vgg.cfgs["E"])) == 37


def test_weights_are_checked_and_then_come_from_the_cache(server, tmp_path, monkeypatch):
    monkeypatch.setenv("TORCH_HOME", str(tmp_path))
    monkeypatch.setattr(_weights, "_SOURCE", server.url)
    tinydnn.save(state := models.resnet18().state_dict(), file := io.BytesIO())
    server.files["resnet18-f37072fd.pth"] = file.getvalue()
    with pytest.raises(RuntimeError, match=hashlib.sha256(file.getvalue()).hexdigest()):
        models.resnet18(weights="DEFAULT")
    (tmp_path / "hub/checkpoints/resnet18-f37072fd.pth").write_bytes(file.getvalue())
    for model in (models.resnet18(True), models.resnet18(weights=models.ResNet18_Weights.DEFAULT)):
        assert tinydnn.equal(model.fc.weight, state["fc.weight"])
    assert len(server.requests) == 1
    for options, message in [
        ({"weights": models.ResNet50_Weights.DEFAULT}, "has IMAGENET1K_V1, DEFAULT"),
        ({"pretrained": True, "num_classes": 10}, "num_classes must be 1000"),
    ]:
        with pytest.raises(ValueError, match=message):
            models.resnet18(**options)


def test_weights_are_found_by_name_and_prepare_an_image():
    weights = models.get_weight("ResNet50_Weights.IMAGENET1K_V2")
    assert weights is models.get_model_weights(models.resnet50).DEFAULT
    assert pickle.loads(pickle.dumps([weights, models.resnet50])) == [weights, models.resnet50]
    image = weights.transforms()(Image.new("RGB", (40, 30), "red"))
    assert image.shape == (3, 224, 224)
    assert image[:2, 9, 9].tolist() == pytest.approx([0.515 / 0.229, -0.456 / 0.224])
    with pytest.raises(ValueError, match="lacks the model vit"):
        models.get_model("vit")
