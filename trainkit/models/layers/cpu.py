"""What the models' fast forms for a CPU have in common."""

from typing import Any

import torch
from numpy.typing import NDArray
from torch import Tensor

Array = NDArray[Any]


def is_eager_on_cpu(tensor: Tensor) -> bool:
    """A GPU, the compiler and the exporter get a model's plain form, whose shapes do not depend on its values."""
    return tensor.is_cpu and not torch.compiler.is_compiling()


def rounded_up(size: int, bits: int) -> int:
    """To so many significant bits. oneDNN compiles and keeps code for each shape, which also fragments the heap."""
    step = 1 << max(size.bit_length() - bits, 0)
    return -(-size // step) * step
