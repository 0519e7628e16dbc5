"""usage: python -m tinydnn (script.py | -m module | -c code) [args]

Runs a PyTorch program with `torch` and `torchvision` meaning tinydnn and tinydnn.vision.
"""

from tinydnn._compat import command as _command

__all__: list[str] = []

if __name__ == "__main__":
    _command.main(__doc__)
