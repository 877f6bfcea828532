"""The checks of `pytest -m gpu` and the benchmarks of `pytest -m bench`. See docs/figures.md."""
