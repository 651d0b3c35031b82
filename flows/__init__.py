"""The settings of a job, its stages, the Prefect flows and the report."""
