"""Recipes: short typed YAML files that say what to train, on which tasks and with what rewards."""

from magnon_verl.core.recipes.loading import load_recipe, recipe_file
from magnon_verl.core.recipes.schema import Recipe

__all__ = ["Recipe", "load_recipe", "recipe_file"]
