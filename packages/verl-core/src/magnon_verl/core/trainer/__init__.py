"""Everything that touches VeRL. Needs the `train` extra."""

from magnon_verl.core import _moved

__path__.append(f"{_moved.__path__[0]}/trainer")
