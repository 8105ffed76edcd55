"""`doctor --train`: a short training run that checks itself."""
