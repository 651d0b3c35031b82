"""The stages that fit or copy a model, and label the rows with it."""
