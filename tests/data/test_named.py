import hashlib
import threading
from functools import partial
from http.server import HTTPServer, SimpleHTTPRequestHandler
from pathlib import Path

import pytest
from support import market

from nf_exorobust import load_dataset
from nf_exorobust.data import EPF_MARKETS, named


@pytest.fixture
def served(tmp_path, monkeypatch):
    """A made-up NP.csv on a local server, in place of the real address."""
    file = tmp_path / "remote/NP.csv"
    file.parent.mkdir()
    market()[["ds", "load", "wind", "y"]].to_csv(file, index=False)
    server = HTTPServer(("127.0.0.1", 0), partial(SimpleHTTPRequestHandler, directory=file.parent))
    threading.Thread(target=server.serve_forever, daemon=True).start()
    source = (
        "epf/NP.csv",
        f"http://127.0.0.1:{server.server_port}/NP.csv",
        hashlib.sha256(file.read_bytes()).hexdigest(),
    )
    monkeypatch.setitem(named.SOURCES, "NP", source)
    monkeypatch.delenv("NF_EXOROBUST_DATA", raising=False)
    monkeypatch.setattr(named.pooch, "os_cache", lambda _: tmp_path / "cache")
    monkeypatch.setenv("NO_PROXY", "127.0.0.1")
    yield file
    server.shutdown()
    server.server_close()


def test_downloads_once(served):
    first = load_dataset("np")
    served.unlink()
    assert load_dataset("NP").df.equals(first.df) and len(first.df) == 480


def test_a_wrong_download_is_not_kept(served):
    served.write_text("something else")
    with pytest.raises(ValueError, match="SHA256"):
        load_dataset("NP")
    assert not Path("cache/epf/NP.csv").exists()


def test_with_no_download_the_error_says_what_to_fetch_and_where_to_put_it(served):
    served.unlink()
    with pytest.raises(FileNotFoundError, match="Fetch http://127.0.0.1.*NP.csv and save it as .*cache/epf/NP.csv"):
        load_dataset("NP")


def test_a_checksum_error_says_if_the_address_can_change():
    Path("weather.csv").write_text("edited")
    with pytest.raises(ValueError, match="checksum.*follows a branch"):
        load_dataset("Weather", ".")


def test_a_users_changed_copy_is_refused_and_kept(served):
    Path("mine/epf").mkdir(parents=True)
    Path("mine/epf/NP.csv").write_text("edited")
    with pytest.raises(ValueError, match="checksum"):
        load_dataset("NP", "mine")
    assert Path("mine/epf/NP.csv").read_text() == "edited"


@pytest.mark.parametrize("name", EPF_MARKETS)
def test_epf_has_the_papers_split_in_raw_units(data_dir, name):
    data = load_dataset(name)
    assert (len(data.train), data.val_size, data.test_size, len(data.futr_exog_list)) == (41_932, 5242, 10_484, 2)
    assert data.df["load"].mean() > 1e4


def test_rapel_and_weather(data_dir):
    rapel, weather = load_dataset("Rapel"), load_dataset("Weather")
    assert (rapel.val_size, rapel.test_size, rapel.feeds) == (337, 674, ["inflow", "rain"])
    assert len(weather.feeds) == 20 and weather.df[["y", *weather.feeds]].min(axis=None) > -100
    assert (weather.df["available_mask"] == 0).sum() == 50 + 9
