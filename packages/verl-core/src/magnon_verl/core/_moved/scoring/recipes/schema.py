"""Moved to `magnon_verl.core.recipes.schema`."""

from magnon_verl.core.recipes.schema import *
