"""Moved to `magnon_verl.core.scoring.multi_turn.state`."""

from magnon_verl.core.scoring.multi_turn.state import *
