"""Objectives and solvers: arrays in, arrays out."""
