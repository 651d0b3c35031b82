"""What every method stands on: blocks of rows, passes over them, and distance kernels."""
