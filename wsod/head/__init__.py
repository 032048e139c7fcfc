"""The detection head and its training."""
