"""Learn to put boxes on objects from image-level tags alone."""
