"""Tests a Python function or program from outside its process."""
