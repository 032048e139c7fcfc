"""One file for each command's work: paths and settings in, an artifact out."""
