"""t-SNE (van der Maaten and Hinton 2008): samples on a plane, each near those that it is like."""

import math

import torch
import torch.nn.functional as F
from torch import Tensor

from ..errors import check_range
from .scores import finite

_PERPLEXITY, _EXAGGERATION = 30, 12
_MOST_DIMENSIONS = 50
_MOST_EXACT = 2000  # samples; up to here a few passes over all pairs are quicker than Barnes and Hut's tree


def tsne(features: Tensor, seed: int = 0, steps: int = 500) -> Tensor:
    """Place samples on a plane, those with like features close together: (samples, 2), from 0 to 1."""
    check_range("The number of steps", steps, 250)
    features = finite(features.detach().flatten(1).float().cpu())
    reduced = F.pad(_principal_components(features - features.mean(0), seed), (0, 1))
    points = reduced[:, :2]
    if len(points) >= 4 and points.any():  # else there is nothing to arrange
        reduced = reduced / points[:, 0].std()
        start = 1e-4 * reduced[:, :2]
        if len(start) <= _MOST_EXACT:
            points = _arranged(_affinities(reduced), start, steps)
        else:
            from sklearn.manifold import TSNE

            method = TSNE(perplexity=_PERPLEXITY, max_iter=steps, angle=0.8, init=start.numpy())
            points = torch.from_numpy(method.fit_transform(reduced.numpy()))
    low, high = points.aminmax(dim=0)
    return (points - (low + high) / 2) / (high - low).max().clamp(min=1e-12) + 0.5


def _principal_components(centred: Tensor, seed: int) -> Tensor:
    with torch.random.fork_rng([]):
        torch.default_generator.manual_seed(seed)  # torch.manual_seed would reseed the GPUs for good
        directions, lengths, _ = torch.svd_lowrank(centred, min(_MOST_DIMENSIONS, *centred.shape))
    return directions * lengths


def _affinities(features: Tensor) -> Tensor:
    """Each pair's share of all likeness. Each sample's bell is as wide as gives it the same perplexity."""
    count = len(features)
    perplexity = min(_PERPLEXITY, (count - 1) / 3)
    squares = torch.cdist(features, features).square_().fill_diagonal_(torch.inf)
    squares, neighbours = squares.topk(round(3 * perplexity), largest=False)
    log_sharpness = torch.zeros(count, 1)
    for halving in range(16):
        shares = (-squares * log_sharpness.exp()).softmax(1)
        too_wide = torch.special.entr(shares).sum(1, keepdim=True) - math.log(perplexity)
        log_sharpness += too_wide.sign() * 16 / 2**halving
    one_way = torch.zeros(count, count).scatter_(1, neighbours, F.threshold(shares, 1e-9, 0))  # no denormals
    return (one_way + one_way.T) / (2 * count)


def _arranged(affinities: Tensor, points: Tensor, steps: int) -> Tensor:
    """Descend the divergence. At first the affinities are exaggerated, so that clusters can form."""
    count = len(points)
    nearness, forces, ones = torch.empty_like(affinities), torch.empty_like(affinities), torch.ones(count, 1)
    for exaggeration, duration in ((_EXAGGERATION, steps // 4), (1, steps - steps // 4)):
        velocity, gains = torch.zeros_like(points), torch.ones_like(points)
        for _ in range(duration):
            squares = points.square().sum(1, keepdim=True)
            # 1 / (1 + |a - b|^2) for all pairs, from one product.
            left, right = (
                torch.cat([ones, points, squares], 1),
                torch.cat([1 + squares, -2 * points, ones], 1),
            )
            torch.mm(left, right.T, out=nearness).reciprocal_().fill_diagonal_(0)
            torch.sub(affinities, nearness, alpha=1 / exaggeration / nearness.sum().item(), out=forces)
            sums = (left.T @ forces.mul_(nearness)).T
            gradient = sums[:, :1] * points - sums[:, 1:3]
            gains = torch.where(velocity * gradient < 0, gains + 0.2, 0.8 * gains).clamp(min=0.01)
            velocity = 0.8 * velocity - count * gains * gradient
            points = points + velocity
            points -= points.mean(0)
    return points
