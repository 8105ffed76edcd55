"""VeRL's queue of samples, started so that Ray can always place it."""

from typing import Any

import transfer_queue
from transfer_queue.controller import TransferQueueController
from transfer_queue.storage.simple_storage import SimpleStorageUnit


def start_queue(config: Any) -> None:
    """Start the queue's actors, which reserve no CPUs.

    TransferQueue ties each storage unit to a node, whatever that node has free. As it ships, a unit
    reserves a CPU, and so waits for ever on a small or busy node.
    """
    for actor in (TransferQueueController, SimpleStorageUnit):
        actor._default_options["num_cpus"] = 0
    transfer_queue.init(config.transfer_queue)
