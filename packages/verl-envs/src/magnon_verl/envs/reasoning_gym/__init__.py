"""The generators of reasoning-gym, and their scorers, behind the `reasoning-gym` extra."""
