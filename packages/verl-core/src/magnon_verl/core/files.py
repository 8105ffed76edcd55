"""For extensions: reading users' files as they save them, and writing files safely."""

from magnon_verl.core.machinery.folders import cache_folder, remove_tree, scratch, source_files
from magnon_verl.core.machinery.readers import Record, read_records, read_tasks, read_text
from magnon_verl.core.machinery.readers.documents import DocumentError, load_document
from magnon_verl.core.machinery.writing import replacing

__all__ = [
    "DocumentError",
    "Record",
    "cache_folder",
    "load_document",
    "read_records",
    "read_tasks",
    "read_text",
    "remove_tree",
    "replacing",
    "scratch",
    "source_files",
]
