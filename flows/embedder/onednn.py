"""Multiply a model's matrices with oneDNN, which PyTorch ships beside its default, MKL.

On AMD's CPUs, MKL does not use AVX-512, and is half as fast.
"""

from typing import Any

import torch


class _OneDnnLinear(torch.nn.Linear):  # type: ignore[misc]
    """A linear layer that hands its input to oneDNN."""

    def forward(self, x: Any) -> Any:
        """x @ weight.T + bias."""
        return super().forward(x.to_mkldnn()).to_dense()


def use_onednn(model: Any) -> None:
    """Switch the linear layers of a float32 model on the CPU to oneDNN, if they would use MKL."""
    if torch.backends.mkl.is_available() and torch.backends.mkldnn.is_available():
        for module in model.modules():
            if type(module) is torch.nn.Linear:
                module.__class__ = _OneDnnLinear
