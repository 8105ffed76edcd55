"""Moved to `magnon_verl.core.data.table_importer`."""

from magnon_verl.core.data.table_importer import *
