"""From the input that a job names to the rows of its table: as they are, joined or reduced."""
