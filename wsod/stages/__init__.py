"""One typed function for each stage: paths and settings in, artifact out."""
