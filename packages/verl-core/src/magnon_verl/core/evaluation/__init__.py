"""Measures a model on tasks without training, and picks tasks from the results."""
