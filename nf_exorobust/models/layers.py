"""Layers that several models share."""

import math

import torch
from torch import Tensor, nn
from torch.nn import functional as F


def instance_norm(x: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """RevIN without learned terms, over the last axis: the normalised values, the mean and the deviation."""
    variance, mean = torch.var_mean(x.detach(), dim=-1, correction=0, keepdim=True)
    sd = (variance + 1e-5).sqrt()
    return (x - mean) / sd, mean, sd


def restore(out: Tensor, mean: Tensor, sd: Tensor, h: int) -> Tensor:
    """Undo `instance_norm` on a head's output: [B, H * outputs] -> [B, H, outputs]."""
    return (out * sd + mean).view(len(out), h, -1)


def asinh(x: Tensor) -> Tensor:
    """`torch.asinh` from vectorised steps, which is ten times faster on a CPU."""
    size = x.abs().clamp(max=1e15)
    return (size + (size * size + 1).sqrt()).log().copysign(x)


def mlp(inputs: int, hidden: int, outputs: int, activation: type[nn.Module] = nn.GELU) -> nn.Sequential:
    """Two dense layers."""
    return nn.Sequential(nn.Linear(inputs, hidden), activation(), nn.Linear(hidden, outputs))


class Patches(nn.Module):
    """PatchTST's patching: repeat the last value for one stride, then cut. [..., L] -> [..., count, length]."""

    def __init__(self, input_size: int, length: int, stride: int) -> None:
        super().__init__()
        self.stride = min(stride, length, input_size)
        self.length = min(length, input_size)
        self.count = (input_size - self.length) // self.stride + 2

    def forward(self, x: Tensor) -> Tensor:
        padded = torch.cat([x, x[..., -1:].expand(*x.shape[:-1], self.stride)], -1)
        return padded.unfold(-1, self.length, self.stride)


def pad_to_patches(x: Tensor, length: int, front: bool) -> Tensor:
    """Pad the last axis with zeros to a whole number of patches."""
    extra = math.ceil(x.shape[-1] / length) * length - x.shape[-1]
    return F.pad(x, (extra, 0) if front else (0, extra))
