"""How the outputs are made that no estimator gives, one a file. `record/outputs.py` lists them."""
