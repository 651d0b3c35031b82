"""What jobs need under Prefect: its settings, progress bars and the wording of failures."""
