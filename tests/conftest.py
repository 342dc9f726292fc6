import gc
import os
from pathlib import Path

import pytest
import torch
from support import save_tiny_chronos

from nf_exorobust.training.quiet import quiet

torch.set_num_threads(1)
os.environ["OMP_NUM_THREADS"] = "1"


def pytest_collection_finish():
    gc.freeze()  # or every collection walks all that the libraries have imported


@pytest.fixture(autouse=True)
def _quiet_and_in_a_scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with quiet():
        yield


@pytest.fixture(scope="session")
def data_dir():
    folder = os.environ.get("NF_EXOROBUST_DATA")
    if not folder or not Path(folder).is_dir():
        pytest.skip("NF_EXOROBUST_DATA does not name a folder of data sets")
    return Path(folder)


@pytest.fixture(scope="session")
def tiny_chronos(tmp_path_factory):
    pytest.importorskip("chronos")
    return save_tiny_chronos(tmp_path_factory.mktemp("chronos"))
