"""Faster forms of a transformer's layers, for a CPU with bfloat16 and 8-bit products."""
