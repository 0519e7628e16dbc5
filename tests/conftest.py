import signal
import subprocess
import sys
from os import environ

import pytest
from hypothesis import HealthCheck, settings
from machines import ONEDNN_AVX2

import tinydnn

# A shell's `&` starts the suite with SIGINT ignored, which the tests' own processes would inherit.
signal.signal(signal.SIGINT, signal.default_int_handler)

settings.register_profile(
    "seeded",
    derandomize=True,
    database=None,
    deadline=None,
    max_examples=10,
    suppress_health_check=list(HealthCheck),
)
settings.register_profile(
    "fuzz",
    settings.get_profile("seeded"),
    derandomize=False,
    max_examples=int(environ.get("EXAMPLES", 300)),
    print_blob=True,
)
settings.load_profile("seeded")


def pytest_runtest_setup(item):
    if item.get_closest_marker("layer_kernels") and not tinydnn._core.layer_kernels_enabled():
        pytest.skip("with oneDNN turned off, layers use their definitions")
    if item.get_closest_marker("onednn_avx2") and not ONEDNN_AVX2:
        pytest.skip("it expects the primitives that oneDNN has for AVX2")


@pytest.fixture(autouse=True)
def _seeded():
    tinydnn.manual_seed(0)


@pytest.fixture(params=[True, False], ids=["onednn", "loops"])
def backend(request):
    """Runs a test with oneDNN as it was configured, and without it."""
    with tinydnn.backends.onednn.flags(request.param and tinydnn.backends.onednn.enabled):
        yield


@pytest.fixture
def threads():
    """Sets the thread count until the test ends."""
    before = tinydnn.get_num_threads()
    yield tinydnn.set_num_threads
    tinydnn.set_num_threads(before)


@pytest.fixture
def python(tmp_path):
    """Runs code in a new process, with more environment variables, and returns what it prints."""

    def run(code, **variables):
        done = subprocess.run(
            [sys.executable, "-c", code],
            env={**environ, **variables},
            cwd=tmp_path,
            capture_output=True,
            text=True,
            timeout=120,
        )
        assert done.returncode == 0, done.stderr
        return done.stdout

    return run
