"""A writer for each format that other tools read."""
