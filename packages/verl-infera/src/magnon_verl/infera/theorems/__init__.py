"""Composes theorems and their proofs. Each family fills in its file in `templates/`."""
