"""The paper's data sets, downloaded once and checked."""

import os
from pathlib import Path

import numpy as np
import pandas as pd
import pooch

from nf_exorobust.data.dataset import Dataset
from nf_exorobust.data.holes import fill_holes

_EPF_URL = "https://raw.githubusercontent.com/thuml/TimeXer/76011909357972bd55a27adba2e1be994d81b327/dataset/EPF"
_EPF = {  # market: feeds, checksum
    "NP": (["load", "wind"], "cbba6af8cf505d6d1fcadf87e86b6651abdae4a1adf616ee4956f6c1cd039fb8"),
    "PJM": (["load", "zonal_load"], "58cc0ad32e22e61d9e183b0dc8201747f8c2ef822e469832c5beea8d88251cc0"),
    "BE": (["generation", "load"], "93ca5ab6614adef1e93e561d5fd6868588c035ea68a676c9423462113303e8ab"),
    "FR": (["generation", "load"], "ac400691243cc3aac32a4680d5f428f720da61385277813083b9fe61e642bd0c"),
    "DE": (["wind", "load"], "8cdf1e3f52a9c3530bb36432d5f956a287f951cff696f20478e5be069505388c"),
}
EPF_MARKETS = tuple(_EPF)
SOURCES = {  # name: path in the data folder, address, SHA-256
    **{market: (f"epf/{market}.csv", f"{_EPF_URL}/{market}.csv", sha) for market, (_, sha) in _EPF.items()},
    "Rapel": (
        "Rapel.csv",
        "https://raw.githubusercontent.com/anonymous-forecasting-code/FuExoMLP/"
        "7192feb24b21cae21cc5d43cca7d30cfb3da7bdf/dataset/forecasting/Rapel.csv",
        "ba5c090eccbf97db4bad3575a138d0fb85b43ff300fc0184156675112b4858da",
    ),
    "Weather": (
        "weather.csv",
        "https://huggingface.co/datasets/thuml/Time-Series-Library/resolve/main/weather/weather.csv",
        "34ee981d07313e51da2a50bb600072c8ae4a69cb4b0651f4cb93a069d7a2ba63",
    ),
}


def _fetch(name: str, data_dir: str | Path | None) -> Path:
    relative, url, sha256 = SOURCES[name]
    folder = data_dir or os.environ.get("NF_EXOROBUST_DATA")
    path = Path(folder or pooch.os_cache("nf_exorobust")).expanduser() / relative
    if folder and path.exists():  # the user's own copy is never overwritten
        if pooch.file_hash(str(path)) != sha256:
            raise ValueError(f"{path} does not match its checksum. Replace it with {url}.{_caveat(url)}")
        return path
    try:
        return Path(pooch.retrieve(url, f"sha256:{sha256}", fname=path.name, path=path.parent))
    except ValueError as error:  # pooch's word for a wrong checksum
        raise ValueError(f"The download from {url} does not match its checksum.{_caveat(url)} {error}") from error
    except OSError as error:
        raise FileNotFoundError(
            f"Could not download {name} ({type(error).__name__}). Fetch {url} and save it as {path}, "
            f"or as {relative} in a folder that NF_EXOROBUST_DATA names."
        ) from error


def _caveat(url: str) -> str:
    if "/resolve/main/" not in url:
        return ""
    return " That address follows a branch, so the file there may have changed: look for it in the branch's history."


def _read(name: str, path: Path) -> tuple[pd.DataFrame, str]:
    table = pd.read_csv(path)
    if name in _EPF:
        return table.set_axis(["ds", *_EPF[name][0], "y"], axis=1), "h"
    if name == "Rapel":
        wide = table.pivot(index="date", columns="cols", values="data")[table["cols"].unique()]
        return wide.reset_index().set_axis(["ds", "inflow", "rain", "y"], axis=1), "D"
    names = [column.split(" (")[0].replace(". ", "_") for column in table.columns[1:-1]]
    return table.set_axis(["ds", *names, "y"], axis=1).replace(-9999.0, np.nan), "10min"


def load_dataset(name: str, data_dir: str | Path | None = None) -> Dataset:
    """Load one of the paper's data sets in raw units, with its roles and its 70/10/20 split.

    Args:
        name: An electricity market ("NP", "PJM", "BE", "FR" or "DE"), "Rapel" or "Weather".
        data_dir: Folder that holds the files or receives them. By default `NF_EXOROBUST_DATA`, else the user's cache.
    """
    known = {key.lower(): key for key in SOURCES}
    if str(name).lower() not in known:
        raise ValueError(f"Unknown data set {name!r}. Choose from {list(SOURCES)}.")
    name = known[name.lower()]
    table, freq = _read(name, _fetch(name, data_dir))
    feeds = list(table.columns[1:-1])
    df = fill_holes(table.assign(unique_id=name, ds=pd.to_datetime(table["ds"])), freq, feeds)
    return Dataset.from_frame(df, name, freq=freq, futr_exog_list=feeds)
