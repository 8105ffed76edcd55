"""Moved to `magnon_verl.core.trainer.verl` and `magnon_verl.core.trainer.losses`."""
