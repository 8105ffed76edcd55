"""Turns C that users already have into tasks."""
