"""What the compiled kernels share: how they are compiled, and vector arithmetic."""
