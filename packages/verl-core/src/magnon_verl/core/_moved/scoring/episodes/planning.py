"""Moved to `magnon_verl.core.scoring.multi_turn.planning`."""

from magnon_verl.core.scoring.multi_turn.planning import *
