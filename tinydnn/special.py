"""Special functions, under SciPy's names."""

from tinydnn._ops.activation import log_softmax, softmax
from tinydnn._ops.activation import sigmoid as expit
from tinydnn._ops.elementary import erf, expm1, log1p
from tinydnn._ops.special import digamma, erfinv, exp2, logit, polygamma, xlogy
from tinydnn._ops.special import lgamma as gammaln
from tinydnn._ops.statistics import logsumexp

__all__ = [
    "digamma", "erf", "erfinv", "exp2", "expit", "expm1", "gammaln", "log1p", "log_softmax",
    "logit", "logsumexp", "polygamma", "softmax", "xlogy",
]  # fmt: skip
