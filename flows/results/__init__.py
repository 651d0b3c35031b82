"""What users get from a finished run: `Run`, the summary, exports and the report."""
