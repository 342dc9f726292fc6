"""Kept work is reused only if everything that a user's function reads is the same."""

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from support import python

from nf_exorobust.evaluation.identity import key_of

NESTED = """
def train(rows):
    def model(history, future):
        return SETTING
    return model
"""
METHOD = """
class Trainer:
    def train(self, rows):
        return self.setting
trainer = Trainer()
trainer.setting = globals().pop("SETTING")
train = trainer.train
"""
CALLABLE = """
class Trainer:
    def __call__(self, rows):
        return SETTING
train = Trainer()
"""
CLASS = """
class Settings:
    value = globals().pop("SETTING")
def train(rows):
    return Settings.value
"""
MODULE = """
settings = __import__("types").ModuleType("settings")
settings.VALUE = globals().pop("SETTING")
def train(rows):
    return settings.VALUE
"""
SOURCES = {"nested": NESTED, "method": METHOD, "callable": CALLABLE, "class": CLASS, "module": MODULE}


def key(source, setting):
    names = {"__name__": "users_script", "SETTING": setting}
    exec(source, names)
    return key_of(names["train"])


def loop(value):
    table = {"value": value}
    table["itself"] = table
    return table


@pytest.mark.parametrize("source", SOURCES.values(), ids=SOURCES)
@pytest.mark.parametrize(
    "setting",
    [
        lambda n: n,
        lambda n: pd.Series(range(1000)).replace(500, n),
        lambda n: np.array([n], dtype="datetime64[D]"),
        lambda n: pd.DataFrame({"lags": [[1, n]]}),
        lambda n: [pa.Table, pa.table({"x": [n]})],
        lambda n: pd.Timedelta(days=n),
        loop,
    ],
)
def test_the_key_follows_what_a_function_reads(source, setting):
    assert key(source, setting(1)) == key(source, setting(1)) != key(source, setting(2))


def test_a_closure_may_name_what_is_assigned_later():
    def train(rows):
        return later

    before = key_of(train)
    later = 1
    assert key_of(train) != before


def test_the_key_is_the_same_in_another_process():
    feeds = set("abcdefgh")
    code = f"from nf_exorobust.evaluation.identity import key_of; print(key_of({feeds}))"
    assert python(code).strip() == key_of(feeds)
