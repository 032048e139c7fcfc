"""A stored model at work: one image's features in, its scored boxes out."""
