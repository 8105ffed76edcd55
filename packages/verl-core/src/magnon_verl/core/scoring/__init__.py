"""From one answer to one verdict: dispatch, weights, the cache and the router's client."""

from magnon_verl.core import _moved

__path__.append(f"{_moved.__path__[0]}/scoring")
