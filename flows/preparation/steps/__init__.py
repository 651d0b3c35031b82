"""The steps that follow the encoders, one a file."""
