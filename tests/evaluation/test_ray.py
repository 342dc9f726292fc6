"""Each test runs in its own process, and only through `local_ray` or the same settings."""

import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

PRELUDE = """
import ipaddress, json, os, signal, sys
from dataclasses import replace
from pathlib import Path
import neuralforecast, psutil, ray
from nf_exorobust import BoundEx, ModelSpec, backtest, evaluate_robustness, synthetic_market

data = replace(synthetic_market(20), h=6, input_size=24)
def scores(model, **options):
    results = evaluate_robustness([ModelSpec(model, "m", max_steps=3)], data, range(3), floor=None, **options)
    return results.scores["mse"].tolist()
"""

LOCAL = """
addresses, settings = set(), set()
def look(done, total):
    for process in [psutil.Process(), *psutil.Process().children(recursive=True)] if done else []:
        try:
            for connection in process.net_connections():
                addresses.update(end.ip for end in (connection.laddr, connection.raddr) if end)
            if process.name() in ("raylet", "gcs_server"):
                homes = (process.environ().get(name, "") for name in ("HOME", "USERPROFILE"))
                settings.update(Path(home, "ray_bootstrap_config.yaml").exists() for home in homes)
        except psutil.Error:
            pass
job = {"n_windows": 4, "refit_every": 2, "refit": "fit", "max_steps": 2, "fast": True}
backtests = [backtest(data.df, 6, data.feeds, backend=way, **job).forecasts for way in ("ray", "local")]
Path("backtests.json").write_text(json.dumps([forecasts["SteadyEx"].tolist() for forecasts in backtests]))
# That earlier session must not spoil the next.
on_ray = scores(BoundEx, progress=look)
ips = [ipaddress.ip_address(address) for address in addresses]
outside = [str(ip) for ip in ips if not (getattr(ip, "ipv4_mapped", None) or ip).is_loopback]
after = [ray.is_initialized(), os.environ["HOME"]]
print(json.dumps([on_ray, scores(BoundEx, backend="local"), len(ips), outside, list(settings), *after]))
"""

CLUSTER = """
import socket, time
from ray.cluster_utils import Cluster
marks = Path.cwd() / "marks"
marks.mkdir()

class Dies(BoundEx):
    def on_train_batch_end(self, *args):
        if ray.is_initialized():
            (marks / ray.get_runtime_context().get_node_id()).touch()
            deadline = time.monotonic() + 40  # or the quicker node could take every trial
            while len(list(marks.iterdir())) < 2 and time.monotonic() < deadline:
                time.sleep(0.1)
            if self.random_seed == 1 and not (marks.parent / "killed").exists():
                (marks.parent / "killed").touch()
                os.kill(os.getpid(), signal.SIGKILL)

with socket.create_server(("127.0.0.1", 0)) as free:
    port = free.getsockname()[1]
head = {"num_cpus": 1, "include_dashboard": False, "ray_client_server_port": port}
cluster = Cluster(initialize_head=True, head_node_args=head)
try:
    cluster.add_node(num_cpus=1)
    cluster.wait_for_nodes()
    on_cluster = scores(Dies, address=cluster.address)
    by_client = scores(BoundEx, address=f"ray://127.0.0.1:{port}")
finally:
    cluster.shutdown()
print(json.dumps([on_cluster, by_client, scores(Dies, backend="local"), len(list(marks.iterdir()))]))
"""


def run(code, **settings):
    done = subprocess.run(
        [sys.executable, "-c", PRELUDE + code],
        capture_output=True,
        text=True,
        env={**os.environ, **settings},
        timeout=240,
    )
    assert done.returncode == 0, done.stderr[-3000:]
    return json.loads(done.stdout.splitlines()[-1])


def safe_home(tmp_path):
    """A home in which even a default Ray start would ask no cloud-metadata address."""
    (tmp_path / "home").mkdir()
    (tmp_path / "home/ray_bootstrap_config.yaml").write_text("{}")
    return {"HOME": str(tmp_path / "home"), "RAY_USAGE_STATS_ENABLED": "0", "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0"}


def test_local_ray_stays_on_loopback_leaves_nothing_and_gives_the_in_process_numbers(tmp_path):
    settings = safe_home(tmp_path)
    on_ray, in_process, seen, outside, bootstrap, running, home = run(LOCAL, **settings)
    assert on_ray == in_process and len(on_ray) == 12
    assert seen and not outside and bootstrap == [True]
    assert not running and home == settings["HOME"]
    backtest_on_ray, local = json.loads(Path("backtests.json").read_text())
    assert len(local) == 24 and backtest_on_ray == pytest.approx(local, rel=1e-4)
    Path("backtests.json").unlink()
    left = [path for path in Path().rglob("*") if path.is_file() and "matplotlib" not in path.parts]
    assert [path.name for path in left] == ["ray_bootstrap_config.yaml"]


def test_a_cluster_loses_nothing_through_ray_client_or_when_a_worker_is_killed(tmp_path):
    # Ray's client server forks for each client, and gRPC's fork handlers now and then kill that child.
    settings = {**safe_home(tmp_path), "GRPC_ENABLE_FORK_SUPPORT": "0"}
    on_cluster, by_client, in_process, nodes = run(CLUSTER, **settings)
    assert Path("killed").exists() and nodes == 2
    assert on_cluster == by_client == in_process
