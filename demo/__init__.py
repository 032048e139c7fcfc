"""A synthetic data set for `make demo` and the tests."""
