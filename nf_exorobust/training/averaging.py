"""A running average of the weights."""

from collections.abc import Iterable

import torch
from torch import nn

RECENCY = 6  # the average reaches back over about one in this many of the steps so far


class WeightAverage:
    """Follows some weights. Its memory grows with the steps, so it suits a training of any length."""

    def __init__(self, weights: Iterable[nn.Parameter]) -> None:
        self.weights = [weight.data for weight in weights if weight.requires_grad]
        self.means = [weight.clone() for weight in self.weights]
        self.steps = 0

    def update(self) -> None:
        """Take in the weights as they are now."""
        self.steps += 1
        share = min(1.0, RECENCY / self.steps)
        for mean, weight in zip(self.means, self.weights, strict=True):
            mean.lerp_(weight, share)

    @torch.inference_mode(False)
    def swap(self) -> None:
        """Exchange the weights and their average."""
        for mean, weight in zip(self.means, self.weights, strict=True):
            own = weight.clone()
            weight.copy_(mean)
            mean.copy_(own)
