"""Task files as a VeRL data set."""

from collections.abc import Mapping, Sequence
from typing import Any

import torch
from torch.utils.data import Dataset

from magnon_verl.core.machinery.readers import read_tasks
from magnon_verl.core.machinery.readers.verl_rows import from_verl, to_verl
from magnon_verl.core.protocol.rows import TaskRow


class TaskDataset(Dataset):
    """For `data.custom_cls`. A row with `repeats` comes that often in each epoch."""

    def __init__(self, data_files: str | Sequence[str], max_samples: int = -1, **_: Any) -> None:
        files = [data_files] if isinstance(data_files, str) else data_files
        rows = [
            row
            for file in files
            for _, row in read_tasks(file)
            for _ in range(getattr(row, "repeats", 1))
        ]
        self._rows = rows[:max_samples] if max_samples > 0 else rows

    def __len__(self) -> int:
        return len(self._rows)

    def __getitem__(self, index: int) -> dict[str, Any]:
        fields = to_verl(self._rows[index], index)
        # VeRL takes a batch's size from its tensors, so it needs one.
        sized = {"dummy_tensor": torch.zeros(1, dtype=torch.uint8)}
        return fields | sized | {"raw_prompt": fields.pop("prompt"), "index": index}


def task_row(fields: Mapping[str, Any]) -> TaskRow:
    """The task behind one sample's fields, from this data set or from VeRL's own."""
    source = fields["data_source"]
    row = from_verl(source, fields["reward_model"]["ground_truth"], fields.get("extra_info"))
    defaults = {"id": f"{source}-{fields.get('index', 0)}", "prompt": list(fields["raw_prompt"])}
    return TaskRow.model_validate(defaults | row)
