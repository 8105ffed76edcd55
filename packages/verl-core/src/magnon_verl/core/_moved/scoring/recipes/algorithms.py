"""Moved to `magnon_verl.core.recipes.algorithms`."""

from magnon_verl.core.recipes.algorithms import *
from magnon_verl.core.recipes.schema import check_algorithm
