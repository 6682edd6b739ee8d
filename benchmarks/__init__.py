"""Speed, measured beside a peer or a floor in one run: `python -m benchmarks.NAME`."""
