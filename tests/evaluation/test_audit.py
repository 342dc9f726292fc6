import numpy as np
import pandas as pd
import polars as pl
import pytest
import torch
from neuralforecast import NeuralForecast
from neuralforecast.losses.pytorch import DistributionLoss, IQLoss, MQLoss
from neuralforecast.models import LSTM, MLP, NHITS, DLinear, TiDE, TSMixerx
from neuralforecast.utils import PredictionIntervals
from support import FEEDS, H, L, fitted, market, split, tiny, values
from utilsforecast.losses import mae, mse

from nf_exorobust import BoundEx, SteadyEx, audit, faults

DF = market(n_series=2)
TRAIN, FUTURE = split(DF, 48)
ROBUST = {"scaler_type": "robust"}


@pytest.fixture(scope="module")
def nf():
    models = [tiny(DLinear), tiny(NHITS, **ROBUST), tiny(TSMixerx, n_series=2, **ROBUST), tiny(SteadyEx)]
    models += [
        tiny(LSTM, recurrent=True, futr_exog_list=["load"], hist_exog_list=["wind"]),
        tiny(MLP, scaler_type="revin"),
    ]
    return fitted(models, TRAIN, val_size=24)


def score(results, model, fault="clean"):
    return results.scores.set_index(["model", "fault"]).loc[model, fault]


@pytest.mark.parametrize("fault", [faults.Missing(), faults.TimeShift(5), faults.UnitChange(3, part="both")], ids=str)
def test_scores_equal_plain_cross_validation_under_the_same_fault(nf, fault):
    rows, by_series = split(TRAIN, 24)[0].groupby("unique_id"), DF.groupby("unique_id")
    damaged = {
        "missing": rows[FEEDS].mean().loc[DF["unique_id"]].to_numpy(),
        "time_shift": by_series[FEEDS].shift(5).bfill(),
        "unit_change": 3 * DF[FEEDS],
    }[fault.kind]
    frame = DF.copy()
    frame[FEEDS] = damaged
    results = audit(nf, DF, 48, 2, fault)
    for label, df in (("clean", DF), (fault.label, frame)):
        cv = nf.cross_validation(df, n_windows=None, test_size=48, step_size=2, use_fitted=True).drop(columns="cutoff")
        for name in map(repr, nf.models):
            squared, absolute = (metric(cv, [name]).set_index("unique_id")[name] for metric in (mse, mae))
            sd = rows["y"].std(ddof=0)
            expected = [squared.mean(), absolute.mean(), (squared / sd**2).mean(), (absolute / sd).mean()]
            np.testing.assert_allclose(
                score(results, name, label)[["mse", "mae", "mse_std", "mae_std"]].astype(float), expected, rtol=2e-4
            )
    floor = score(results, "DLinear")["mse_std"]
    assert score(results, "NHITS")["vs_floor"] == pytest.approx(100 * (score(results, "NHITS")["mse_std"] / floor - 1))


def test_leaves_models_frames_and_random_state_alone(nf):
    before, frame = values(nf.predict(futr_df=FUTURE)), DF.copy()
    state, attributes = torch.get_rng_state(), [set(vars(model)) for model in nf.models]
    audit(nf, frame, 48, 7, ["paper", "real"])
    assert torch.equal(torch.get_rng_state(), state) and attributes == [set(vars(model)) for model in nf.models]
    pd.testing.assert_frame_equal(frame, DF)
    np.testing.assert_array_equal(values(nf.predict(futr_df=FUTURE)), before)


def test_faults_are_seeded_and_the_same_for_every_model():
    twins = [tiny(NHITS, inference_windows_batch_size=size, alias=f"b{size}", **ROBUST) for size in (5, -1)]
    together = audit(fitted([*twins, tiny(MLP, input_size=40, **ROBUST)], TRAIN), DF, 48).summary()
    alone = fitted(twins[0], TRAIN)
    np.testing.assert_allclose(together.loc["b5"], together.loc["b-1"], rtol=1e-5)
    np.testing.assert_allclose(together.loc["b5"], audit(alone, pl.from_pandas(DF), 48).summary().loc["b5"], rtol=1e-5)
    assert audit(alone, DF, 48, seed=1).summary().loc["b5", "gaussian"] != together.loc["b5", "gaussian"]


def test_a_swap_cannot_leak_a_historical_feeds_future():
    df = DF.assign(wind=DF["y"])
    nf = fitted(tiny(MLP, futr_exog_list=["load"], hist_exog_list=["wind"], **ROBUST), split(df)[0])
    changed = df.assign(wind=df["wind"].where(df["ds"] <= split(df)[0]["ds"].max(), 1e3))
    pd.testing.assert_frame_equal(*(audit(nf, frame, H, faults="swap").summary() for frame in (df, changed)))


def test_a_model_that_ignores_its_feeds_is_flagged_and_not_ranked():
    results = audit(fitted([tiny(TiDE, **ROBUST), tiny(TiDE, layernorm=False, **ROBUST), tiny(DLinear)], TRAIN), DF, 48)
    assert results.flags().to_dict() == {"TiDE": "ignores its feeds", "TiDE1": "", "DLinear": ""}
    assert list(results.ranking().index) == ["TiDE1"]


def test_ranks_feeds():
    df = market(60).assign(noise=np.random.default_rng(0).normal(size=1440))
    nf = fitted(SteadyEx(H, L, futr_exog_list=["noise", "wind"], max_steps=150), df[:-300])
    assert list(audit(nf, df, faults="feeds").feed_ranking()["feed"]) == ["wind", "noise"]


def test_interval_scores_match_predict():
    models = [tiny(MLP, alias="point", **ROBUST), tiny(MLP, loss=MQLoss([80, 90]), alias="quantile", **ROBUST)]
    history, future = split(DF)
    nf = fitted(models, history, prediction_intervals=PredictionIntervals(n_windows=5))
    forecast, results = nf.predict(futr_df=future, level=[80]).merge(DF), audit(nf, DF, H)
    for name in ("point", "quantile"):
        low, high = forecast[f"{name}-lo-80"], forecast[f"{name}-hi-80"]
        expected = [100 * forecast["y"].between(low, high).mean(), (high - low).mean()]
        np.testing.assert_allclose(score(results, name)[["coverage", "width"]].astype(float), expected, rtol=1e-4)


def test_distribution_and_implicit_quantile_losses():
    losses = [DistributionLoss("Normal", num_samples=200), IQLoss()]
    nf = fitted([tiny(MLP, loss=loss, **ROBUST) for loss in losses], TRAIN)
    narrow, wide = (audit(nf, DF, 48, 6, level=level).scores for level in (50, 95))
    assert narrow["mse"].notna().all() and (wide["width"] > 2 * narrow["width"])[narrow["model"] == "MLP"].all()


@pytest.mark.parametrize("save_dataset", [True, False])
def test_loaded_models_score_the_same(save_dataset):
    nf = fitted([tiny(BoundEx), tiny(NHITS, **ROBUST)], TRAIN)
    nf.save("saved", save_dataset=save_dataset)
    pd.testing.assert_frame_equal(audit(NeuralForecast.load("saved"), DF, 48).scores, audit(nf, DF, 48).scores)


def test_local_scalers_see_no_test_row_and_categories_keep_their_codes():
    df = DF.assign(kind=np.where(DF["ds"] < "2024-01-03", "a", np.where(DF["ds"].dt.hour < 9, "b", "c")))
    model = tiny(MLP, futr_exog_list=[*FEEDS, "kind"], cat_exog_list=["kind"], categorical_cardinalities={"kind": 3})
    nf = NeuralForecast([model], "h", local_scaler_type="standard")
    nf.fit(split(df)[0])
    recent = df[df["kind"] != "a"]
    forecast = nf.predict(split(recent)[0], futr_df=split(recent)[1]).merge(df)
    table = audit(nf, recent, H, faults=["paper", faults.UnitChange(1.0)]).summary("mae").loc["MLP"]
    np.testing.assert_allclose(
        table[["clean", "unit_change(factor=1.0)"]], (forecast["MLP"] - forecast["y"]).abs().mean(), rtol=1e-4
    )


def test_time_zones_integer_times_and_other_column_names():
    expected = audit(fitted(tiny(BoundEx), TRAIN), DF, 48).summary()
    zoned = DF.assign(ds=DF["ds"].dt.tz_localize("UTC").dt.tz_convert("Asia/Tokyo"))
    counted = DF.assign(ds=DF.groupby("unique_id").cumcount())
    for df, freq in ((zoned, "h"), (counted, 1)):
        names = {"unique_id": "site", "ds": "when", "y": "price"}
        nf = fitted(
            tiny(BoundEx),
            split(df, 48)[0].rename(columns=names),
            freq,
            id_col="site",
            time_col="when",
            target_col="price",
        )
        pd.testing.assert_frame_equal(audit(nf, df.rename(columns=names)).summary(), expected)


def test_replay_uses_the_latest_issue_and_never_a_later_one(nf):
    cutoffs = pd.DataFrame({"cutoff": pd.date_range(TRAIN["ds"].max(), periods=16, freq="3h")})
    issued = DF.merge(cutoffs, how="cross").drop(columns="y")
    issued = issued[(issued["ds"] - issued["cutoff"]).between(pd.Timedelta("1h"), pd.Timedelta("9h"))]
    replays = [faults.Replay(issued, name="true"), faults.Replay(issued.assign(wind=issued["wind"] * 2), name="double")]
    table = (
        audit(nf, DF, 48, faults=[*replays, faults.UnitChange(2, feeds=["wind"], name="same")]).summary().loc["NHITS"]
    )
    assert table["true"] == pytest.approx(table["clean"]) and table["double"] == pytest.approx(table["same"])
    with pytest.raises(ValueError, match="has nothing for"):
        audit(nf, DF, 48, faults=faults.Replay(issued[issued["cutoff"] > TRAIN["ds"].max()]))


def test_a_forecast_that_is_not_finite_shows_as_an_error():
    results = audit(fitted(tiny(MLP), TRAIN), DF, 48, faults=faults.UnitChange(1e36, name="huge"))
    assert score(results, "MLP", "huge")["mse"] == np.inf and "not finite" in results.flags()["MLP"]


def test_refuses_rows_that_were_trained_on(nf):
    assert len(audit(nf, DF, 72, 6).scores)  # the validation rows moved no weight
    with pytest.raises(ValueError, match="trained on"):
        audit(nf, DF, 73)
    separate = fitted(tiny(MLP), split(TRAIN, 24)[0], val_df=TRAIN.groupby("unique_id").tail(24))
    assert audit(separate, DF).meta["datasets"]["data"]["test_size"] == 72


@pytest.mark.parametrize(
    ("df", "options", "message"),
    [
        (DF.drop(index=470), {}, "not one step"),
        (DF.drop(columns="wind"), {}, "wind"),
        (DF.assign(wind=DF["wind"].mask(DF.index == 5)), {}, "fill_holes"),
        (DF, {"test_size": 3}, "at least h"),
        (DF, {"test_size": 480}, "no history"),
        (DF, {"floor": "ARIMA"}, "not among"),
    ],
)
def test_clear_errors(nf, df, options, message):
    with pytest.raises(ValueError, match=message):
        audit(nf, df, **{"test_size": 48, **options})
