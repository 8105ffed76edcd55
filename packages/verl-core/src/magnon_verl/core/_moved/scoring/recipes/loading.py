"""Moved to `magnon_verl.core.recipes.loading`."""

from magnon_verl.core.recipes.loading import *
