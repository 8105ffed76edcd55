"""Gives the turns of an episode their verdict, by playing them in a worker."""
