"""Checks of a wheel that is installed with only its dependencies. .ci/run runs them."""

import importlib.metadata
import re
import subprocess
import sys
from pathlib import Path

import tinydnn

names = {path.name for path in importlib.metadata.files("tinydnn")}
assert Path(tinydnn.__file__).is_relative_to(sys.prefix)
assert {"libdnnl.so.3", "LICENSE", "THIRD-PARTY-PROGRAMS", "py.typed", "_core.pyi"} <= names
assert not [name for name in names if re.match(r"lib[gi]?omp|libtbb", name)]
clone = Path(__file__).parent.parent
inside = subprocess.run([sys.executable, "-c", "import tinydnn"], cwd=clone, capture_output=True)
assert b"work in a folder outside the clone" in inside.stderr
readme = (clone / "README.md").read_text(encoding="utf-8")
exec(re.search(r"```python\n(.*?)```", readme, re.S)[1], {})
Path("text").write_text("a b c d e f\n" * 50, encoding="utf-8")
subprocess.run(
    [Path(sys.prefix, "bin/tinydnn-word2vec"), "train", "text", "-o", "v.bin"], check=True
)
