"""Showing tensors, tapes and timings, as text and in notebooks."""
