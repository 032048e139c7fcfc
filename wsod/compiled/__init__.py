"""Vector arithmetic for the compiled kernels."""
