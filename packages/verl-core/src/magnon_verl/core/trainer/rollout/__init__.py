"""From a prompt to a scored sample."""
