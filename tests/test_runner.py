"""`python -m tinydnn script.py`."""

import subprocess
import sys

import pytest


@pytest.fixture
def run(tmp_path):
    def run(source, *arguments):
        (tmp_path / "script.py").write_text(source)
        command = [sys.executable, "-m", "tinydnn", tmp_path / "script.py", *arguments]
        return subprocess.run(command, capture_output=True, text=True, timeout=120)

    return run


def test_torch_means_tinydnn_in_the_script_and_its_neighbours(run, tmp_path):
    (tmp_path / "model.py").write_text("from torch.nn import Linear\nlayer = Linear(2, 1)")
    source = """
import sys, tinydnn, torch, torch.nn.functional as F, torch.backends.cudnn
from torch.utils.data.dataloader import DataLoader
from torch.optim.lr_scheduler import StepLR
from model import layer
assert torch is tinydnn and F is tinydnn.nn.functional and isinstance(layer, tinydnn.nn.Module)
torch.backends.cudnn.benchmark = True
torch.cuda.manual_seed_all(1)
fast = any(each.is_available() for each in (torch.cuda, torch.backends.mps, torch.accelerator))
device = torch.device("cuda" if fast else "cpu")
print(__name__, sys.argv[1:], layer.to(device)(torch.ones(2, device=device)).cpu().device)
sys.exit(3)
"""
    done = run(source, "--lr", "1")
    assert (done.stdout, done.returncode) == ("__main__ ['--lr', '1'] cpu\n", 3), done.stderr


@pytest.mark.parametrize(
    ("source", "message"),
    [
        ("import torch.fft", "ModuleNotFoundError: tinydnn lacks torch.fft"),
        ("from torch import fft", "tinydnn lacks it"),
        ("import torch; torch.nn.Conv3d", "AttributeError: tinydnn lacks nn.Conv3d"),
        ("from torch.nn import Conv3d", "tinydnn lacks"),
        ("import torch; torch.ones(1).svd()", "'svd': tinydnn lacks it"),
        ("from torchvision import datasets", "tinydnn lacks torchvision. Load images"),
        ("import torch; torch.ones(1).to('cuda:0')", "CPU only"),
        ("import torch; torch.nn.ReLU().cuda()", "CPU only"),
    ],
)
def test_what_is_lacking_is_named(run, source, message):
    assert message in run(source).stderr.splitlines()[-1]
