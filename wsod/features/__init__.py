"""Backbones, and the region features read from their maps."""
