"""Code that is annotated for TorchScript runs as Python."""

import pytest

import tinydnn as td
from tinydnn import jit


def test_an_annotated_module_runs_as_python():
    class Annotated(td.nn.Module):
        scale: jit.Final[int] = 2

        @jit.ignore
        @jit.ignore(drop=True)
        @jit.unused
        @jit.export
        def forward(self, x):
            return None if jit.is_scripting() or jit.is_tracing() else jit.annotate(int, x) * 2

    assert Annotated()(3) == 6
    assert not isinstance(Annotated(), jit.ScriptModule)
    with pytest.raises(NotImplementedError, match="lacks TorchScript"):
        jit.ScriptModule()
