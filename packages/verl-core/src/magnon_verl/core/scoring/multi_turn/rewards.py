"""Scores the answers that an environment hands to single-turn rewards, from inside its worker."""

import json
from contextlib import suppress
from functools import partial
from hashlib import sha256

from magnon_verl.core.machinery.pool import Pool
from magnon_verl.core.protocol.errors import InfrastructureError, MagnonError
from magnon_verl.core.protocol.rows import TaskRow
from magnon_verl.core.protocol.verdict import Verdict
from magnon_verl.core.scoring.cache import VerdictCache
from magnon_verl.core.scoring.calls import reward_calls
from magnon_verl.core.scoring.dispatch import Dispatcher
from magnon_verl.core.scoring.plan import RewardPlanner, SettingsByName, unplannable


class EpisodeRewards:
    """Rewards get a worker of their own, so an answer that hangs one is feedback, not the end."""

    def __init__(self, timeout_s: float | None, settings: SettingsByName, cache: bool) -> None:
        self._planner = RewardPlanner(timeout_s, settings)
        self._dispatcher = Dispatcher(Pool(1), VerdictCache() if cache else None)

    def score(self, row: TaskRow, response: str | None) -> Verdict:
        """The verdict on a response, or with None on the task alone. An `error` is raised."""
        try:
            plan = self._planner.plan(row)
        except MagnonError as error:
            verdict = unplannable(row, error)
        else:
            merge = partial(plan.combine, row.id)
            verdict = self._dispatcher.submit(reward_calls(plan, response), merge).result()
        if verdict.status == "error":
            raise InfrastructureError(verdict.feedback, verdict.reason)
        return verdict

    def reseeded(self, row: TaskRow) -> TaskRow:
        """The row with other stimulus, if its rewards sample any. The new seed hides the old."""
        with suppress(MagnonError):
            tasks = [part.task for part in self._planner.plan(row).components.values()]
            if seeds := [task.seed for task in tasks if hasattr(task, "seed")]:
                digest = sha256(json.dumps([seeds, row.task], sort_keys=True).encode()).digest()
                seed = int.from_bytes(digest) % 2**30
                while seed in seeds:
                    seed += 1
                return row.model_copy(update={"task": {**row.task, "seed": seed}})
        return row
