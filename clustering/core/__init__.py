"""What every method stands on: blocks of rows, passes, the workspace and the base estimator."""
