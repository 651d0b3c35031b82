"""The stages that verbs are made of, one a file."""
