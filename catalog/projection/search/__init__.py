"""Questions about the whole catalog."""
