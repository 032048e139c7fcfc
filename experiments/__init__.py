"""Experiments that Make runs."""
