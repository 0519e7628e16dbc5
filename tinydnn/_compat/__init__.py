"""What lets programs and files that were made for PyTorch, or for an earlier release, work."""
