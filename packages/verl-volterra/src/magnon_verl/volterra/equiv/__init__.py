"""Compares the hardware of a design with that of a reference."""
