"""One member of SteadyEx: it weighs simple forecasts against each other, step by step, and adds a correction.

B counts windows, C the rows of context, H the horizon, and T both. Channels come first.
"""

from typing import Any, NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from nf_exorobust.models.layers import asinh
from nf_exorobust.models.steadyex import history as past
from nf_exorobust.models.steadyex import response
from nf_exorobust.models.steadyex.history import History, Rhythm, fading, last_levels, profiles
from nf_exorobust.models.steadyex.response import Dense, Encoder, Encoding, WindowRidge

FITS = len(response.MEMORIES)
RESIDUAL_PROFILES = len(past.CYCLES_AVERAGED[0])
# The candidates. Whole forecasts come from the target alone, or with the response; adjustments are added to them.
FROM_TARGET = 2 * past.PROFILES + past.LEVELS + past.MEDIANS + 1  # the last is the way to zero
WITH_RESPONSE = 1 + past.LEVELS + FITS  # as it is, moved to each last level, and as each regression fits it
ADJUSTMENTS = len(past.SLOPE_MEMORIES) + past.LEVELS + RESIDUAL_PROFILES
CANDIDATES = FROM_TARGET + WITH_RESPONSE + ADJUSTMENTS
SEASONAL_SHARE = 0.6  # of the forecast that an untrained member gives; the window's regression has the rest

STEADIEST = -1  # among the fits: the one with the longest memory
RESPONSE = 0  # among the residuals, which then go on with those of the fits
ERROR_SIZES, REGIME_FEATURES = 4, 4
SUMMARY_FEATURES = past.LEVELS * (past.PROFILES + RESIDUAL_PROFILES + 1 + FITS + 1) + ERROR_SIZES + REGIME_FEATURES
POINTS_PER_HORIZON, FEWEST_PAST_ROWS = 24, 16  # of the curves that the trunk reads
ERROR_FLOOR = 0.03  # window scales
FARTHEST_ZERO = 4.0  # on the compressed scale
STEP_CODE, LEAD_FEATURES, CARRIED = 8, 4, 8  # channels

# Weights of about the same size move at about the same speed. These factors set what is learned first: the plain
# mix of forecasts, then the correction, and last how the mix varies. So a short training gives a simple model.
MIX_PACE, SPREAD_PACE, CORRECTION_PACE, GATE_PACE = 4.0, 5.0, 0.5, 0.15


class Target(NamedTuple):
    """The target of some windows. All but `y` are in units of the window's scale, counted from its centre."""

    y: Tensor  # the context, compressed, [B, C]
    known: Tensor  # [B, C]
    history: History
    mean: Tensor  # of its series' training rows, [B, 1]
    sd: Tensor
    zero: Tensor  # where a value of 0 lies, [B, 1]


class Covariates(NamedTuple):
    """All that is known of some windows besides their target."""

    rows: Tensor  # [feature, B, T]
    window: Tensor  # [feature, B]
    reached: Tensor  # 0 on the steps that late feeds have not reached, [1, B, H]


class Output(NamedTuple):
    """A member's answer."""

    forecast: Tensor  # on the compressed scale, [B, H, outputs]
    response: Tensor  # see `Encoding`


class Regression(NamedTuple):
    """What the covariates explain, on the compressed scale."""

    response: Tensor  # [B, H]
    fits: Tensor  # [FITS, B, H]
    residuals: Tensor  # of the response and of each fit, [1 + FITS, B, C]
    levels: Tensor  # of those residuals, [1 + FITS, B, LEVELS]
    profiles: past.Profiles  # of the steadiest fit's residuals


class Member(nn.Module):
    """An encoder of the covariates, a trunk that reads the whole window, and a head that the steps share.

    Args:
        rhythm: Only its sizes matter here. The seasons are found later.
        features: Channels of `Covariates.rows` and of `Covariates.window`.
        widths: Of the trunk and of the head.
        offsets: Where each output starts, measured from the mix of forecasts. None for a distribution's parameters.
        outputs: For each step.
        horizons_read: How much of the past the trunk reads row by row.
    """

    def __init__(
        self,
        rhythm: Rhythm,
        features: tuple[int, int],
        widths: tuple[int, int],
        offsets: Tensor | None,
        outputs: int,
        horizons_read: int,
    ) -> None:
        super().__init__()
        (row_features, window_features), (width, head_width) = features, widths
        self.past_rows = min(rhythm.context, max(horizons_read * rhythm.h, FEWEST_PAST_ROWS))
        self.past_points = min(self.past_rows, horizons_read * POINTS_PER_HORIZON)
        self.future_points = min(rhythm.h, POINTS_PER_HORIZON)
        self.encoder = Encoder(row_features, window_features)
        self.ridge = WindowRidge()

        curves = 2 * (self.past_points + self.future_points)
        self.read_window = Dense(SUMMARY_FEATURES + window_features + curves, width)
        self.dropout = nn.Dropout(0.0)  # each training sets the rate
        self.block = nn.Sequential(nn.SiLU(), Dense(width, width), nn.SiLU(), self.dropout, Dense(width, width))
        self.context = Dense(width, head_width)
        self.step_codes = Dense(width, STEP_CODE * rhythm.h, gain=0.5)

        what_is_known = past.PROFILES + 1  # whether each profile exists, and whether late feeds reach the step
        step_features = CANDIDATES + what_is_known + response.WIDTH + row_features + LEAD_FEATURES + STEP_CODE
        self.read_step = Dense(step_features, head_width)
        self.carried = min(CARRIED, head_width)
        self.hidden = Dense(head_width + 2 * self.carried, head_width)
        self.out = Dense(head_width, CANDIDATES + outputs, gain=0.1)

        # Each has one value for all steps, and one that fades with the lead.
        self.mix = nn.Parameter(torch.zeros(CANDIDATES, 2))
        self.log_spread = nn.Parameter(torch.zeros(2))
        self.offsets: Tensor | None
        self.register_buffer("offsets", offsets)
        self.gain: Any = nn.Parameter(torch.zeros(outputs)) if offsets is None else None

    def matrices(self) -> list[nn.Parameter]:
        """The weights of the hidden layers."""
        layers = [self.encoder.read_rows, self.encoder.hidden, self.read_window, *self.block, self.context]
        return [layer.weight for layer in [*layers, self.read_step, self.hidden] if isinstance(layer, Dense)]

    def forward(self, target: Target, covariates: Covariates, rhythm: Rhythm) -> Output:
        encoding = self.encoder(covariates.rows, covariates.window)
        regression = self._regress(target, encoding, rhythm)
        start, candidates = _candidates(target, regression)
        window = self._trunk(target, regression, covariates, rhythm)
        horizon = slice(-rhythm.h, None)
        per_step = [
            candidates,
            target.history.profiles.exists - 1,
            covariates.reached,
            encoding.hidden[..., horizon],
        ]
        gates, corrections = self._head(window, [*per_step, covariates.rows[..., horizon]])

        by_lead = torch.stack([start.new_ones(rhythm.h), fading(rhythm.h, max(2, rhythm.h / 4), start).flip(0)])
        weights = MIX_PACE * (self.mix @ by_lead)[:, None] + GATE_PACE * gates
        mixed = (start + (weights * candidates).sum(0))[..., None]
        corrections = corrections.permute(1, 2, 0)
        if self.offsets is None:  # only the library knows which of a distribution's parameters is its location
            return Output(corrections + MIX_PACE * self.gain * mixed, encoding.response)
        spread = torch.exp(SPREAD_PACE * self.log_spread @ by_lead)[:, None]
        return Output(mixed + CORRECTION_PACE * corrections + spread * self.offsets, encoding.response)

    def _regress(self, target: Target, encoding: Encoding, rhythm: Rhythm) -> Regression:
        suggested = _Compress.apply(target.mean + target.sd * encoding.response)
        fits = self.ridge(encoding.regressors, suggested, target.y, target.known)
        before, ahead = torch.cat([suggested[None], fits]).split([rhythm.context, rhythm.h], dim=-1)
        residuals = (target.y - before) * target.known
        return Regression(
            response=ahead[0],
            fits=ahead[1:],
            residuals=residuals,
            levels=last_levels(residuals, target.known, rhythm.span),
            profiles=profiles(residuals[STEADIEST], target.known, (rhythm.short,), rhythm),
        )

    def _trunk(self, target: Target, regression: Regression, covariates: Covariates, rhythm: Rhythm) -> Tensor:
        """[width, B]."""
        recent = torch.stack([target.y[:, -self.past_rows :], regression.residuals[STEADIEST, :, -self.past_rows :]])
        coming = torch.stack([regression.fits[STEADIEST], target.history.profiles.ahead[-1]])
        curves = [_thinned(recent, self.past_points), _thinned(coming, self.future_points)]
        summaries = [*_summary(target, regression, rhythm), covariates.window]
        hidden = self.read_window(torch.cat([*summaries, *curves]))
        return self.dropout(hidden + self.block(hidden))

    def _head(self, window: Tensor, per_step: list[Tensor]) -> tuple[Tensor, Tensor]:
        """Changes to the candidates' weights [CANDIDATES, B, H], and a correction to each output [outputs, B, H]."""
        _, windows, h = per_step[0].shape
        lead = torch.arange(1, h + 1).to(window)
        leads = torch.stack([2 * lead / h - 1, 1 / lead, torch.exp(-lead / 3), torch.exp(-lead / 10)])
        codes = self.step_codes(window).unflatten(0, (STEP_CODE, h)).mT
        steps = torch.cat([*per_step, codes, leads[:, None].expand(-1, windows, -1)])
        hidden = F.silu(self.read_step(steps) + self.context(window)[..., None])
        hidden = hidden + F.silu(self.hidden(torch.cat([hidden, _carried_forward(hidden[: self.carried], lead)])))
        gates, corrections = self.out(hidden).tensor_split([CANDIDATES])
        return gates, corrections


def _candidates(target: Target, regression: Regression) -> tuple[Tensor, Tensor]:
    """The forecast to start from [B, H], and the directions in which to move from it [CANDIDATES, B, H]."""
    history, h = target.history, regression.response.shape[1]
    start = SEASONAL_SHARE * history.seasonal.mean(0) + (1 - SEASONAL_SHARE) * regression.fits.mean(0)
    offsets = regression.levels.mT[..., None].expand(-1, -1, -1, h)
    towards_zero = 0.5 * _compressed_zero(target).expand(-1, h)
    with_response = [regression.response[None], regression.response + offsets[RESPONSE], regression.fits]
    whole = torch.cat([history.seasonal, history.flat, *with_response, towards_zero[None]])
    return start, torch.cat([whole - start, history.trends, offsets[STEADIEST], regression.profiles.ahead])


def _summary(target: Target, regression: Regression, rhythm: Rhythm) -> list[Tensor]:
    """SUMMARY_FEATURES rows of B values: the last levels, how well the context is explained, and the regime."""
    history = target.history
    of_response, of_fit = regression.residuals[RESPONSE].abs(), regression.residuals[STEADIEST].abs()
    levels = torch.cat([history.profiles.anomaly, regression.profiles.anomaly, regression.levels, history.levels[None]])
    rows_known = target.known.sum(1).clamp(min=1)
    errors = [
        of_response.sum(1) / rows_known,
        of_fit.sum(1) / rows_known,
        of_fit[:, -rhythm.span :].mean(1),
        target.y.diff().abs().mean(1),
    ]
    regime = [
        asinh(target.mean / target.sd),
        asinh(target.sd.log()),
        0.5 * _compressed_zero(target),
        target.known.mean(1, keepdim=True) - 1,
    ]
    return [levels.mT.flatten(0, 1), 1 + (torch.stack(errors) + ERROR_FLOOR).log(), torch.cat(regime, dim=1).T]


def _compressed_zero(target: Target) -> Tensor:
    return asinh(target.zero).clamp(-FARTHEST_ZERO, FARTHEST_ZERO)


def _thinned(curves: Tensor, points: int) -> Tensor:
    """[curve, B, rows] -> [curve * points, B]."""
    if curves.shape[-1] > points:
        curves = F.adaptive_avg_pool1d(curves, points)
    return curves.mT.flatten(0, 1)


def _carried_forward(hidden: Tensor, lead: Tensor) -> Tensor:
    """Fading sums over the steps so far, by a short and a long memory. Through them, rain fills a river days later."""
    later_by = lead - lead[:, None]
    sums = [hidden @ ((later_by >= 0) * torch.exp(-later_by.abs() / memory) / memory**0.5) for memory in (2, len(lead))]
    return torch.cat(sums)


class _Compress(torch.autograd.Function):
    """`asinh`, with a gradient that is right at zero and takes one division."""

    @staticmethod
    def forward(context: torch.autograd.function.FunctionCtx, x: Tensor) -> Tensor:
        context.save_for_backward(x)
        return asinh(x)

    @staticmethod
    def backward(context: torch.autograd.function.FunctionCtx, gradient: Tensor) -> Tensor:  # type: ignore[override]
        (x,) = context.saved_tensors  # type: ignore[attr-defined]
        return gradient * torch.rsqrt(x * x + 1)
