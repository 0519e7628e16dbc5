"""Threads, fork, OpenMP's settings, containers, and sharing a process with PyTorch."""

import os
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
from twins import mlp, sgd, training

import tinydnn as td
from tinydnn._platform import cpu_quota

# Products, weight gradients and batch norm go wrong or hang with fewer threads than were planned.
WORK = """
import os, sys, tinydnn as td
from tinydnn import nn
def layers(x, w):
    y = nn.functional.conv2d(x, w.requires_grad_())
    y = nn.functional.batch_norm(y, None, None, training=True)
    return td.autograd.grad((y * y[:1].detach().cos()).sum(), w)[0]
compiled = td.compile(layers)
def works(_=None):
    ones = td.ones(500, 500)
    x = td.arange(8 * 32 * 400).double().square().sin().view(8, 32, 20, 20)
    w = x[:, :, :12, :3].reshape(32, 32, 3, 3).clone()
    exact = layers(x, w.clone())
    found = [run(x.float(), w.float()) for run in [layers] + [compiled] * 4]
    close = all((each - exact).abs().max() < 1e-4 * exact.abs().max() for each in found)
    return close and (ones @ ones).unique().tolist() == [500]
"""


@pytest.mark.parametrize("first", ["", "assert works()"], ids=["before oneDNN", "after"])
def test_forked_children_compute_too(python, first):
    code = f"""{WORK}
td.set_num_threads(3)
{first}
import multiprocessing, joblib
multiprocessing.set_start_method("fork")  # not the default from Python 3.14
with multiprocessing.Pool(2) as pool:
    print(*pool.map(works, range(2)), works())
print(*joblib.Parallel(2, "multiprocessing")(joblib.delayed(works)() for _ in range(2)))
print(*joblib.Parallel(2)(joblib.delayed(td.dot)(td.ones(n), td.ones(n)) for n in (1, 10**5)))
"""
    expected = ["True"] * 5 + ["tensor(1.)", "tensor(100000.)"]
    assert python(code, OMP_WAIT_POLICY="passive").split() == expected


def test_a_fork_while_another_thread_computes_and_profiles_is_safe(python):
    code = f"""{WORK}
import threading
def spin():
    while True:
        works()
td.profiler.profile().start()
threading.Thread(target=spin, daemon=True).start()
for _ in range(6):
    works()
    if os.fork() == 0:
        sys.exit(not works())
    print(os.wait()[1], flush=True)
"""
    assert python(code, OMP_WAIT_POLICY="passive").split() == ["0"] * 6


@pytest.mark.parametrize("size", [400, 1500])
def test_a_daemon_thread_may_be_computing_at_exit(python, size):
    code = f"""
import threading, time, tinydnn as td
x, started = td.ones({size}, {size}), threading.Event()
def spin():
    while True:
        x @ x
        started.set()
threading.Thread(target=spin, daemon=True).start()
started.wait()
print("done")
"""
    assert python(code) == "done\n"


@pytest.mark.parametrize(
    ("settings", "threads"),
    [
        ({"OMP_NUM_THREADS": "1"}, 3),
        ({"OMP_THREAD_LIMIT": "1"}, 1),
        ({"OMP_THREAD_LIMIT": "2", "OMP_NUM_THREADS": "4,2"}, 2),
        ({"OMP_DYNAMIC": "true"}, 3),
        ({"OMP_MAX_ACTIVE_LEVELS": "0"}, 1),
        ({"OMP_PROC_BIND": "close", "OMP_PLACES": "cores"}, 3),
    ],
    ids=str,
)
def test_no_openmp_setting_changes_a_result(python, settings, threads):
    code = WORK + "td.set_num_threads(3)\nprint(works(), td.get_num_threads())"
    assert python(code, OMP_WAIT_POLICY="passive", **settings) == f"True {threads}\n"


def test_a_call_from_inside_another_parallel_region_is_right(python):
    code = f"""{WORK}
import ctypes
works()
body = ctypes.CFUNCTYPE(None, ctypes.c_void_p)(lambda _: os.write(1, b"%d" % works()) and None)
ctypes.CDLL("libgomp.so.1").GOMP_parallel(body, None, 2, 0)
"""
    assert python(code, OMP_NUM_THREADS="2") == "11"


@pytest.mark.parametrize("early", ["", "import ctypes; ctypes.CDLL('libgomp.so.1')"])
def test_the_default_follows_the_affinity_unless_a_count_is_given(python, early, monkeypatch):
    monkeypatch.delenv("OMP_NUM_THREADS", raising=False)
    code = f"""{early}
import os
os.sched_setaffinity(0, [{min(os.sched_getaffinity(0))}])
import tinydnn
print(tinydnn.get_num_threads())
"""
    assert (python(code), python(code, OMP_NUM_THREADS="3")) == ("1\n", "3\n")


@pytest.mark.parametrize(
    ("groups", "files", "quota"),
    [
        ("0::/", {"cpu.max": "150000 100000"}, 1.5),
        ("0::/a/b", {"a/cpu.max": "200000 100000", "a/b/cpu.max": "max 100000"}, 2),
        ("0::/", {"cpu.max": "max 100000"}, float("inf")),
        (
            "3:cpuset:/\n2:cpu,cpuacct:/docker/x",
            {"cpu,cpuacct/cpu.cfs_quota_us": "50000", "cpu,cpuacct/cpu.cfs_period_us": "100000"},
            0.5,
        ),
        ("1:cpu:/", {"cpu/cpu.cfs_quota_us": "-1", "cpu/cpu.cfs_period_us": "9"}, float("inf")),
    ],
)
def test_a_containers_quota_is_found(tmp_path, groups, files, quota):
    files = {f"sys/fs/cgroup/{name}": text for name, text in files.items()}
    for name, text in {"proc/self/cgroup": groups, **files}.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text + "\n")
    assert cpu_quota(tmp_path) == quota


def test_the_default_stays_within_the_quota(python, monkeypatch):
    monkeypatch.delenv("OMP_NUM_THREADS", raising=False)
    code = """
import builtins, io, os
files = {"/proc/self/cgroup": "0::/", "/sys/fs/cgroup/cpu.max": "50000 100000"}
builtins.open = lambda path: io.StringIO(files[os.path.normpath(path)])
import tinydnn
print(tinydnn.get_num_threads())
"""
    assert python(code) == "1\n"


@pytest.mark.parametrize("order", ["import torch\n{}", "{}\nworks()\nimport torch"])
def test_pytorch_may_be_imported_before_or_after(python, order):
    pytest.importorskip("torch")
    code = f"""{order.format(WORK)}
for ours, theirs in ((2, 1), (1, 2)):
    td.set_num_threads(ours), torch.set_num_threads(theirs)
    y = torch.nn.functional.conv2d(torch.ones(8, 16, 30, 30), torch.ones(16, 16, 3, 3))
    print(works(), y.unique().item() == 144, torch.get_num_threads() == theirs)
"""
    assert python(code).split() == ["True"] * 6


@pytest.fixture
def eager_switching():
    before = sys.getswitchinterval()
    sys.setswitchinterval(1e-5)
    yield
    sys.setswitchinterval(before)


def test_python_threads_each_get_their_own_result():
    def work(value):
        x = td.full((400, 400), float(value))
        return {(x @ x).mean().item() for _ in range(15)}

    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(work, range(4))) == [{400 * value**2} for value in range(4)]


def test_threads_in_different_modes_share_one_compiled_function(eager_switching):
    weight, start = td.eye(64), threading.Barrier(4)

    @td.compile
    def step(x):
        x = x.detach().requires_grad_()
        y = x @ weight
        return y.detach(), td.autograd.grad(y.square().sum(), x)[0] if y.requires_grad else None

    def work(number):
        x, dtype = td.full((64, 64), number + 1.0), td.bfloat16 if number & 2 else td.float32
        start.wait()
        with td.set_grad_enabled(number & 1), td.autocast("cpu", dtype):
            for y, slope in [step(x) for _ in range(60)]:
                assert y.dtype is dtype and td.equal(y, x)
                assert td.equal(slope, 2 * x) if number & 1 else slope is None

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(work, range(4)))


@pytest.mark.parametrize("compile", [lambda step: step, td.compile], ids=["eager", "compiled"])
def test_models_that_train_in_threads_learn_what_they_would_alone(compile, eager_switching):
    def prepared():
        td.manual_seed(0)
        return [(mlp(), td.randn(300, 4), td.randint(3, (300,))) for _ in range(4)]

    def train(job):
        step = compile(training(job[0], sgd(job[0], momentum=0.5)))
        return [step(*job[1:]).item() for _ in range(30)]

    with ThreadPoolExecutor(4) as pool:
        for together, alone in zip(pool.map(train, prepared()), prepared(), strict=True):
            assert together == pytest.approx(train(alone), rel=1e-5)


def test_importing_leaves_the_slow_modules_for_first_use(python):
    code = """
import sys, numpy
old = {*sys.modules}
import tinydnn.serialization, tinydnn.utils
print(*{*sys.modules} - old)
"""
    optional = {"safetensors", "ml_dtypes", "tensorboardX", "scipy", "threadpoolctl"}
    ours = ("_compile.passes", "_ops.matrices", "distributions", "profiler", "testing", "vision")
    slow = {"pathlib", "html", "zipfile", "multiprocessing", *(f"tinydnn.{name}" for name in ours)}
    assert not (optional | slow) & set(python(code).split())
