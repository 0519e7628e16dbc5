"""The distributions that variational autoencoders and sampling loops use."""

from tinydnn.distributions.categorical import Categorical
from tinydnn.distributions.kl import kl_divergence
from tinydnn.distributions.normal import Normal

__all__ = ["Categorical", "Normal", "kl_divergence"]
