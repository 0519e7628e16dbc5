"""Layers, and the Module class that models are built from."""

from typing import TYPE_CHECKING

from tinydnn.nn import functional as functional
from tinydnn.nn import init as init
from tinydnn.nn import modules
from tinydnn.nn import parallel as parallel
from tinydnn.nn import utils as utils
from tinydnn.nn.modules import *  # noqa: F403
from tinydnn.nn.parallel import DataParallel as DataParallel
from tinydnn.nn.parameter import Buffer as Buffer
from tinydnn.nn.parameter import Parameter as Parameter

if not TYPE_CHECKING:  # a type checker cannot read a computed list, and would hide the layers
    __all__ = ["Buffer", "DataParallel", "Parameter", "functional", "init", "parallel", "utils"]
    __all__ += modules.__all__
