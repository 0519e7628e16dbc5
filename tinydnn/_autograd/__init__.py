"""What the native tape leaves to Python: modes, hooks, aliasing and anomaly detection."""
