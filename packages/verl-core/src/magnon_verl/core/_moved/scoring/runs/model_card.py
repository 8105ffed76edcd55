"""Moved to `magnon_verl.core.runs.model_card`."""

from magnon_verl.core.runs.model_card import *
