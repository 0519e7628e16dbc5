"""Where pickles from earlier releases look for these layers."""

from tinydnn.nn.modules.flatten import Flatten, Unflatten
from tinydnn.nn.modules.padding import ReflectionPad2d, ZeroPad2d
from tinydnn.nn.modules.upsampling import Upsample

__all__ = ["Flatten", "ReflectionPad2d", "Unflatten", "Upsample", "ZeroPad2d"]
