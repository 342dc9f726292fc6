"""Time every feature beside what it replaces, in one run: the tables of docs/speed.md. Run it on an idle machine."""

import tempfile
from contextlib import chdir

import typer
from timings import files, job, models, service

from nf_exorobust.training.quiet import quiet

# Those that fork come first: a process that has already trained on several threads cannot be forked safely.
PARTS = {"files": files, "models": models, "service": service, "job": job}


def main(parts: str = ",".join(PARTS), small: bool = False) -> None:
    """With --small every case is cut down, to see that it runs."""
    chosen = parts.split(",")
    if unknown := sorted(set(chosen) - set(PARTS)):
        raise typer.BadParameter(f"There is no part {unknown}. Choose from {list(PARTS)}.")
    with tempfile.TemporaryDirectory() as folder, chdir(folder), quiet():
        for name, part in PARTS.items():
            if name in chosen:
                print(f"\n{part.__doc__}\n")
                part.main(small)


if __name__ == "__main__":
    typer.run(main)
