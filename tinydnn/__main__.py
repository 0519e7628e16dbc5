"""usage: python -m tinydnn script.py [args]

Runs a PyTorch script with `torch` and its submodules meaning tinydnn.
"""

from tinydnn._compat import launcher as _launcher

__all__: list[str] = []

if __name__ == "__main__":
    _launcher.main(__doc__)
