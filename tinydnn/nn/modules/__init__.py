"""The layers, in files named as PyTorch names them. Import them from ``tinydnn.nn``."""
