"""What a job needs, where its tasks run, and where its notices go."""
