import pytest
import torch
from support import FEEDS

from nf_exorobust import DAG, CrossLinear, FutureTimeXer


def inputs():
    rng = torch.Generator().manual_seed(0)
    return {"insample_y": torch.randn(4, 168, 1, generator=rng), "futr_exog": torch.randn(4, 192, 2, generator=rng)}


@pytest.mark.parametrize(
    ("cls", "options", "count"),
    [
        (DAG, {}, 557_767),
        (DAG, {"patch_len": 8}, 607_943),
        (DAG, {"hidden_size": 128, "linear_hidden_size": 64}, 838_887),
        (CrossLinear, {}, 384_884 + 641),
        (FutureTimeXer, {"patch_len": 16}, 912_664 + 256 * 24),  # one more patch than the authors', who drop 8 rows
    ],
)
def test_parameter_counts_are_the_authors(cls, options, count):
    assert sum(p.numel() for p in cls(24, 168, futr_exog_list=FEEDS, **options).parameters()) == count


def test_dag_trains_every_parameter_through_its_side_losses():
    model = DAG(24, 168, futr_exog_list=FEEDS, encoder_layers=2).train()
    model(inputs()).sum().backward(retain_graph=True)
    assert model.head_x.weight.grad is None and model.read_past.dense.weight.grad is None
    model.side_loss.backward()
    assert all(p.grad is not None for p in model.parameters())


@pytest.mark.parametrize("tokens", [2, 4, 5, 22])
def test_dag_attends_as_torch_does_with_few_tokens_or_many(tokens):
    layer = DAG(24, 168, futr_exog_list=FEEDS).time_student.layers[0]
    x, seen = torch.randn(3, tokens, 64, generator=torch.Generator().manual_seed(0)), []
    layer.out.register_forward_pre_hook(lambda _, args: seen.append(args[0]))
    layer(x, layer.attention(x))
    parts = (part.unflatten(2, (4, 16)).transpose(1, 2) for part in (*layer.query_key(x).chunk(2, -1), layer.value(x)))
    expected = torch.nn.functional.scaled_dot_product_attention(*parts).transpose(1, 2).flatten(2)
    torch.testing.assert_close(seen[0], expected)


def test_dag_is_not_magnified_by_a_flat_lookback():
    model, batch, seen = DAG(24, 168, futr_exog_list=FEEDS).eval(), inputs(), []
    batch["futr_exog"][:, :168] = 0
    model.tokens_futr.register_forward_pre_hook(lambda _, args: seen.append(args[0]))
    assert model(batch).isfinite().all() and seen[0].abs().max() < 15


def test_timexer_patches_hold_the_most_recent_rows():
    model, batch = FutureTimeXer(24, 168, futr_exog_list=FEEDS, patch_len=16).eval(), inputs()
    swapped = {**batch, "insample_y": batch["insample_y"][:, [*range(166), 167, 166]]}  # same mean and deviation
    assert (model(batch) - model(swapped)).abs().max() > 1e-3


@pytest.mark.parametrize("cls", [DAG, CrossLinear, FutureTimeXer])
def test_reads_the_horizon(cls):
    model, batch = cls(24, 168, futr_exog_list=FEEDS).eval(), inputs()
    before = model(batch)
    batch["futr_exog"][:, 168:] += 2
    assert (model(batch) - before).abs().max() > 1e-3


@pytest.mark.parametrize("cls", [DAG, FutureTimeXer])
def test_needs_a_covariate(cls):
    with pytest.raises(ValueError, match="futr_exog_list"):
        cls(24, 168)
