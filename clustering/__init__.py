"""The mathematics: numba kernels, Dask passes and estimators. No files, no Prefect."""
