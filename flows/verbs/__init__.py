"""The things that make a run, one a file: each has a plan and a list of stages."""
