"""The launcher: `python -m tinydnn`, `%load_ext tinydnn` and `install_as_torch`."""

import abc
import itertools
import operator
import os
import subprocess
import sys

import pytest

import tinydnn
from tinydnn.torch_version import TorchVersion


@pytest.fixture
def launch(tmp_path):
    def launch(*arguments, **variables):
        return subprocess.run(
            [sys.executable, "-m", "tinydnn", *arguments],
            cwd=tmp_path,
            env={**os.environ, **variables},
            capture_output=True,
            text=True,
            timeout=120,
        )

    return launch


@pytest.fixture
def run(tmp_path, launch):
    def run(source, *arguments, **variables):
        (tmp_path / "script.py").write_text(source)
        return launch(tmp_path / "script.py", *arguments, **variables)

    return run


def test_torch_means_tinydnn_in_the_script_and_its_neighbours(run, tmp_path):
    (tmp_path / "model.py").write_text("from torch.nn import Linear\nlayer = Linear(2, 1)")
    source = """
import sys, tinydnn, torch, torch.nn.functional as F, torch.backends.cudnn
from torch.utils.data.dataloader import DataLoader
from torch.optim.lr_scheduler import StepLR
from torch.utils.data._utils.collate import default_collate
from torch.multiprocessing.spawn import ProcessException
from torch.utils import hooks, model_zoo
from model import layer
assert callable(torch.multiprocessing.spawn) and default_collate is torch.utils.data.default_collate
assert model_zoo.load_url is torch.hub.load_state_dict_from_url
assert type(layer.register_forward_hook(lambda *_: None)) is hooks.RemovableHandle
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
    "start", [["app/__main__.py"], ["app"], ["-m", "app"], ["-mapp"], ["-c", "SOURCE"]], ids=str
)
def test_a_program_starts_as_python_would_start_it(launch, tmp_path, start):
    source = """
import os, sys, __main__
print(__name__, sys.argv, os.path.abspath(sys.path[0]), vars(__main__) is globals())
print(globals().get("__file__"), __spec__ and __spec__.name)
"""
    (tmp_path / "app").mkdir()
    (tmp_path / "app/__main__.py").write_text(source)
    arguments = [each.replace("SOURCE", source) for each in (*start, "-c", "x")]
    plain = subprocess.check_output([sys.executable, *arguments], cwd=tmp_path, text=True)
    assert launch(*arguments).stdout == plain


@pytest.mark.parametrize(
    ("arguments", "message"),
    [([], "usage"), (["-m"], "usage"), (["-x"], "usage"), (["no.py"], "there is no file no.py")],
)
def test_a_wrong_command_line_is_explained(launch, arguments, message):
    done = launch(*arguments)
    assert done.returncode
    assert message in done.stderr


def test_pytest_runs_under_it(launch, tmp_path):
    test = "import torch\ndef test():\n    assert torch.__name__ == 'tinydnn'"
    (tmp_path / "test_it.py").write_text(test)
    done = launch("-m", "pytest", "-q", PYTEST_DISABLE_PLUGIN_AUTOLOAD="1")
    assert "1 passed" in done.stdout, done.stdout


def test_it_reaches_every_kind_of_child(run, tmp_path):
    (tmp_path / "site").mkdir()
    (tmp_path / "site/sitecustomize.py").write_text("import sys\nsys.customized = True")
    source = """
import multiprocessing, os, subprocess, sys, torch
def name():
    return torch.__name__, sys.customized
if __name__ == "__main__":
    for method in ("spawn", "forkserver"):
        with multiprocessing.get_context(method).Pool(1) as pool:
            print(*pool.apply(name), flush=True)
    code = "import sys; print('tinydnn' in sys.modules); import torch; print(torch.__name__)"
    subprocess.run([sys.executable, "-c", code])
    code = "import importlib.metadata as m; print(m.version('torch')[:14])"
    subprocess.run([sys.executable, "-c", code])
    code = "import sys; print(any('Waiting' in str(each) for each in sys.meta_path))"
    subprocess.run([sys.executable, "-c", code], env={**os.environ, "TINYDNN_AS_TORCH": "/other"})
"""
    done = run(source, PYTHONPATH=str(tmp_path / "site"))
    expected = "tinydnn True tinydnn True False tinydnn 2.13.0+tinydnn False"
    assert done.stdout.split() == expected.split(), done.stderr


@pytest.mark.parametrize("call", ["install_as_torch()", "load_ipython_extension(None)"])
def test_one_call_installs_it_and_libraries_can_probe_for_it(python, call):
    code = f"""
import importlib.metadata, tinydnn
from importlib.util import find_spec
print(tinydnn.__version__, tinydnn.version.__version__)
tinydnn.{call}, importlib.reload(tinydnn), tinydnn.{call}
assert find_spec("torch").origin == tinydnn.__file__ and find_spec("torch.nn.functional")
assert find_spec("torch.fx") is find_spec("torch._dynamo") is None
import torch
assert find_spec("torch") and torch.version.cuda is None
assert (2, 9) < torch.__version__ < "2.14" and torch.__version__ >= "2.13"
print(torch.__version__, torch.version.__version__, importlib.metadata.version("torch"))
"""
    ours = tinydnn.__version__
    assert python(code).split() == [ours] * 2 + [f"2.13.0+tinydnn.{ours}"] * 3


def test_it_refuses_once_another_torch_is_imported(python, tmp_path):
    (tmp_path / "torch.py").write_text("")
    code = """
import os, torch, tinydnn
try:
    tinydnn.install_as_torch()
except RuntimeError as error:
    print(error, tinydnn.__version__, "TINYDNN_AS_TORCH" in os.environ)
"""
    printed = python(code)
    assert "torch.py'> is already imported. Restart" in printed
    assert printed.split()[-2:] == [tinydnn.__version__, "False"]


def test_versions_are_ordered_as_packaging_orders_them():
    from packaging.version import Version

    texts = "1.9 1.10 2 2.13.dev1 2.13a0 2.13rc1 2.13 2.13.0 2.13.0+cpu 2.13.0+1 2.13.post0 2.13.1"
    for left, right in itertools.product(texts.split(), repeat=2):
        for test in (operator.lt, operator.le, operator.eq, operator.ne, operator.ge, operator.gt):
            expected = test(Version(left), Version(right))
            assert test(TorchVersion(left), right) == test(left, TorchVersion(right)) == expected
            assert test(TorchVersion(left), Version(right)) == expected
    assert TorchVersion("2.13") != "parrots"


@pytest.mark.parametrize(
    ("source", "message"),
    [
        ("import torch.fx", "ModuleNotFoundError: tinydnn lacks torch.fx; help('tinydnn')"),
        ("import torch; torch.jit.script", "AttributeError: tinydnn lacks jit.script"),
        ("import torch._ops", "ModuleNotFoundError: tinydnn lacks torch._ops"),
        ("from torch import fx", "ImportError: tinydnn lacks fx"),
        ("import torch; torch.nn.Unheard", "AttributeError: tinydnn lacks nn.Unheard"),
        ("from torch.nn import Unheard", "ImportError: tinydnn lacks nn.Unheard"),
        ("import torch; torch.ones(1).to('cuda:0')", "CPU only"),
        ("import torch; torch.nn.ReLU().cuda()", "CPU only"),
    ],
)
def test_what_is_lacking_is_named(run, source, message):
    assert message in run(source).stderr.splitlines()[-1]


@pytest.mark.parametrize(
    ("value", "name", "path"),
    [
        (tinydnn.ones(1), "cfloat", "Tensor"),
        (tinydnn.nn.Parameter, "cfloat", "Tensor"),
        (tinydnn.nn.ReLU(), "ipu", "nn.Module"),
    ],
)
def test_a_missing_method_says_so_and_is_really_missing(value, name, path):
    with pytest.raises(AttributeError, match=rf"lacks {path}.{name}; help\('tinydnn.{path}'\)"):
        getattr(value, name)
    assert not hasattr(value, name)
    assert name not in dir(value)
    with pytest.raises(AttributeError, match="has no attribute 'misspelt'"):
        value.misspelt  # noqa: B018


def test_a_program_may_define_a_missing_method_itself():
    class Mixin(abc.ABC):  # noqa: B024
        cfloat = 1

    class Mixed(tinydnn.Tensor, Mixin):
        pass

    x = tinydnn.ones(1)
    x.cfloat = 2
    assert (Mixed.cfloat, Mixed(1).cfloat, x.cfloat) == (1, 1, 2)
    assert not hasattr(tinydnn.Tensor, "__getattr__")  # which would slow every attribute


def test_a_from_import_says_what_is_missing_without_the_launcher():
    with pytest.raises(ImportError, match=r"tinydnn lacks nn.functional.unheard; help"):
        from tinydnn.nn.functional import unheard  # noqa: F401
