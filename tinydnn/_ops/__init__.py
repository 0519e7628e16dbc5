"""Each op's forward beside its gradient rule."""
