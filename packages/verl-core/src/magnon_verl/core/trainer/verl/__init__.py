"""Our subclasses of VeRL's trainer, workers and engines."""
