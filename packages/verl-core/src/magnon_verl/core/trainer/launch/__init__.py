"""From a recipe to a running trainer. Only `session` and what it imports need VeRL."""

from magnon_verl.core import _moved

__path__.append(f"{_moved.__path__[0]}/trainer/launch")
