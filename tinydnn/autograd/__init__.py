"""Gradients: computing them, defining your own, and checking them."""

from tinydnn._autograd.anomaly import detect_anomaly, set_detect_anomaly
from tinydnn._autograd.backward import backward, grad
from tinydnn._autograd.modes import enable_grad, no_grad, set_grad_enabled
from tinydnn._compat.legacy import Variable
from tinydnn._display.drawing import draw
from tinydnn.autograd import functional
from tinydnn.autograd._checker import GradcheckError
from tinydnn.autograd._gradcheck import gradcheck, gradcheck_module, gradgradcheck
from tinydnn.autograd.function import Function

__all__ = [
    "Function",
    "GradcheckError",
    "Variable",
    "backward",
    "detect_anomaly",
    "draw",
    "enable_grad",
    "functional",
    "grad",
    "gradcheck",
    "gradcheck_module",
    "gradgradcheck",
    "no_grad",
    "set_detect_anomaly",
    "set_grad_enabled",
]
