"""The stages that make or reuse a model, and label the rows with it."""
