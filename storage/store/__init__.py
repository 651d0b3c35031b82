"""The run store: arrays, nested values, generations, the lease and migrations."""
