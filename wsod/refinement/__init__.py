"""From class maps to pseudo-boxes to a detection head."""
