"""Speed, memory and quality beside peers. Run a table with `python -m benchmarks.NAME`."""
