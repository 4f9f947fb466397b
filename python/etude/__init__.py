"""Etude trains and tunes neural networks."""
