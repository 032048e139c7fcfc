"""A reader for each form of DATA."""
