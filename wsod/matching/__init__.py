"""The one way to line up data sets and artifacts."""
