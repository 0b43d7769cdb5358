"""Learned combinations of feature maps (Bouvrie 2006, "Notes on convolutional neural networks")."""

from collections.abc import Callable
from typing import ClassVar

import torch
from torch import Tensor, nn

from ..errors import check_choice, check_range
from ._sizes import Size
from .convolution import Convolution, TableConv1d, TableConv2d, TableConvolution
from .tables import Table, from_matrix


def _entropy(logits: Tensor) -> Tensor:
    return -(logits.softmax(1) * logits.log_softmax(1)).sum()


def _gini(logits: Tensor) -> Tensor:
    return len(logits) - logits.softmax(1).square().sum()


def _square_root(logits: Tensor) -> Tensor:
    # Through the logarithm, because sqrt has no finite slope at a share that has underflowed to 0.
    return (0.5 * logits.log_softmax(1)).exp().sum()


# Each is least when every output reads one input. Bouvrie's L1 penalty is not among them: the
# shares of an output are positive and add up to 1, so their L1 norm is constant.
PENALTIES: dict[str, Callable[[Tensor], Tensor]] = {"entropy": _entropy, "gini": _gini, "sqrt": _square_root}


class CombinationConvolution(Convolution):
    """Convolves each input map with one kernel, then gives each output its own mix of the results.

    An output's shares are the softmax of its `logits`. Add `penalty()`, which is `sparsity` times
    the chosen `measure`, to the loss to drive most shares towards 0. In evaluation mode the shares
    under `prune_below` times their output's largest are exactly 0, as they are in `to_table()`.
    """

    table_layer: ClassVar[type[TableConvolution]]

    def __init__(
        self,
        in_channels: int,
        out_channels: int,
        kernel_size: Size,
        *,
        mode: str = "narrow",
        flip: bool = True,
        bias: bool = True,
        measure: str = "entropy",
        sparsity: float = 1e-3,
        prune_below: float = 0.01,
    ) -> None:
        super().__init__(in_channels, out_channels, kernel_size, 1, [in_channels], mode, flip, bias)
        check_choice("measure", measure, PENALTIES)
        check_range("prune_below", prune_below, 0, 1)
        self.measure, self.sparsity, self.prune_below = measure, sparsity, prune_below
        # Random, because equal shares would make all outputs alike, and every penalty is flat there.
        self.logits = nn.Parameter(torch.empty(out_channels, in_channels, *[1] * self.axes).normal_())

    def shares(self, pruned: bool = False) -> Tensor:
        """The combination weights, shaped (outputs, inputs, 1, ...) to multiply the kernels."""
        shares = self.logits.softmax(1)
        return shares * (shares >= self.prune_below * shares.amax(1, keepdim=True)) if pruned else shares

    def kernels(self) -> Tensor:
        return self.shares(pruned=not self.training) * self.weight

    def penalty(self) -> Tensor:
        """The term to add to the mean loss."""
        return self.sparsity * PENALTIES[self.measure](self.logits)

    def table(self) -> Table:
        """The connections that pruning leaves."""
        return from_matrix((self.shares(pruned=True).flatten(1).T > 0).tolist())

    def links(self) -> int:
        return super().links() if self.logits.is_meta else sum(map(len, self.table()))

    @torch.no_grad()
    def to_table(self) -> TableConvolution:
        """A connection-table layer that computes what this one does in evaluation mode."""
        layer = self.table_layer(
            self.in_channels, self.table(), self.kernel_size, mode=self.mode, flip=self.flip, bias=False
        ).to(self.weight)
        layer.weight.copy_((self.shares() * self.weight)[layer.targets, layer.sources])
        layer.bias = None if self.bias is None else nn.Parameter(self.bias.clone())
        return layer


class CombinationConv1d(CombinationConvolution):
    """`CombinationConvolution` of (batch, maps, length)."""

    axes = 1
    table_layer = TableConv1d


class CombinationConv2d(CombinationConvolution):
    """`CombinationConvolution` of (batch, maps, height, width)."""

    axes = 2
    table_layer = TableConv2d
