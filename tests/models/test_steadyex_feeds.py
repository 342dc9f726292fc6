"""What SteadyEx does to its feeds before the network reads them."""

import pytest
import torch
from support import FEEDS, fitted, market, split, tiny, values

from nf_exorobust import SteadyEx
from nf_exorobust.models.steadyex.delays import Realigner
from nf_exorobust.models.steadyex.feeds import FeedReader
from nf_exorobust.models.steadyex.history import Rhythm
from nf_exorobust.models.steadyex.noise import Denoiser

RHYTHM = Rhythm(input_size=192, context=192, h=24, short=24, long=24)
ROWS = RHYTHM.context + RHYTHM.h
SPARE = 24  # rows on each side, to shift into


def smooth(seed, windows=200):
    """[1, windows, rows], standardised."""
    white = torch.randn(1, windows, ROWS + 2 * SPARE + 14, generator=torch.Generator().manual_seed(seed))
    x = white.unfold(-1, 8, 1).mean(-1).unfold(-1, 8, 1).mean(-1)
    return x / x.std()


def late_by(x, rows):
    return x[..., SPARE - rows : SPARE - rows + ROWS]


def with_target(x, delay):
    """The arguments of a `Realigner`, for a target that equals the feed as it should have come."""
    y = late_by(x, 0)[0, :, : RHYTHM.context]
    return late_by(x, delay), torch.ones_like(late_by(x, 0)), y, torch.ones_like(y), RHYTHM


def test_a_late_feed_is_moved_back_and_its_last_steps_are_marked():
    realign, x = Realigner(), smooth(1)
    realign.learn(*with_target(smooth(0), 0))
    moved = realign(*with_target(x, 7))
    assert torch.equal(moved.values[..., :-7], late_by(x, 0)[..., :-7])
    assert moved.reached[..., :-7].all() and not moved.reached[..., -7:].any()


def test_a_feed_that_always_follows_the_target_is_left_where_it_is():
    realign, x = Realigner(), smooth(1)
    realign.learn(*with_target(smooth(0), 3))
    is_as_it_came = (realign(*with_target(x, 3)).values == late_by(x, 3)).all(-1)
    assert is_as_it_came.float().mean() > 0.95


def test_noise_is_smoothed_and_healthy_feeds_are_not():
    denoise, x = Denoiser(1, ROWS), late_by(smooth(1), 0)
    denoise.learn(late_by(smooth(0), 0), [200])
    noise = torch.randn(x.shape, generator=torch.Generator().manual_seed(2))
    assert (denoise(x + noise) - x).std() < 0.4
    assert torch.equal(denoise(x), x)


def test_the_one_rough_series_of_a_panel_is_not_noise():
    denoise, x = Denoiser(1, ROWS), late_by(smooth(0), 0).clone()
    x[:, -1] = torch.randn(ROWS, generator=torch.Generator().manual_seed(2))
    denoise.learn(x, [1] * 200)
    assert torch.equal(denoise(x), x)


def test_a_hole_moves_with_its_feed():
    realign, (x, valid, *target) = Realigner(), with_target(smooth(1), 7)
    valid[..., 200:204] = 0
    moved = realign(x * valid, valid, *target)
    assert (moved.valid[0, 0] == 0).nonzero().flatten().tolist()[:4] == [193, 194, 195, 196]
    assert torch.equal(moved.values[..., 200:204], x[..., 207:211])


def test_only_a_future_feed_that_can_break_is_moved():
    reader = FeedReader(known_ahead=[True, True, False], breakable=[True, False, True], rows=ROWS)
    table = smooth(0).reshape(-1, 1).expand(-1, 4)  # the target and three feeds, all alike
    reader.learn([table], RHYTHM)
    x, _, y, known, _ = with_target(smooth(1), 7)
    future, trusted, past, *_ = reader(x.expand(3, -1, -1), y, known, RHYTHM).rows
    assert torch.equal(future[:, :-7], trusted[:, 7:]) and torch.equal(past[:, 24:], trusted[:, :-24])


def test_a_storm_in_a_dry_feed_is_not_noise():
    denoise, rain = Denoiser(1, ROWS), torch.zeros(1, 50, ROWS)
    rain[..., ::40] = 1
    denoise.learn(rain, [50])
    rain[..., -30:] = 20 * torch.rand(30, generator=torch.Generator().manual_seed(0))
    assert torch.equal(denoise(rain), rain)


def test_a_muted_feed_is_not_read():
    history, future = split(market())
    nf = fitted(tiny(SteadyEx, muted=["wind"]), history)
    usual = values(nf.predict(history, futr_df=future))
    backwards = {name: future.assign(**{name: future[name].to_numpy()[::-1]}) for name in FEEDS}
    moved = {name: (values(nf.predict(history, futr_df=frame)) != usual).any() for name, frame in backwards.items()}
    assert moved == {"load": True, "wind": False}
    with pytest.raises(ValueError, match=r"muted names \['rain'\]"):
        tiny(SteadyEx, muted=["rain"])
