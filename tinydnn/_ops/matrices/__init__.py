"""The ops of ``tinydnn.linalg``. ``import tinydnn`` loads none of them."""
