"""Moved to `magnon_verl.core.scoring.multi_turn.play`."""

from magnon_verl.core.scoring.multi_turn.play import *
