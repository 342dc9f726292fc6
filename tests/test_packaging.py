import shutil
import subprocess
import sys
import zipfile
from pathlib import Path

from support import ROOT


def test_the_wheel_holds_every_file_of_the_package():
    shutil.copytree(ROOT / "nf_exorobust", "source/nf_exorobust", ignore=shutil.ignore_patterns("__pycache__"))
    for name in ("pyproject.toml", "README.md"):
        shutil.copy(ROOT / name, "source")
    expected = {path.relative_to("source").as_posix() for path in Path("source/nf_exorobust").rglob("*.*")}
    subprocess.run(
        [sys.executable, "-m", "build", "--wheel", "--no-isolation", "source"], check=True, capture_output=True
    )
    assert expected <= set(zipfile.ZipFile(next(Path("source/dist").glob("*.whl"))).namelist())
