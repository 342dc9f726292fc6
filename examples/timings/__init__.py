"""The parts of examples/speed.py. Each prints one table of docs/speed.md."""
