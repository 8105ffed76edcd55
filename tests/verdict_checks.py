"""Compares what a bridge reported with the verdict of `score`."""

# Which of these a runaway meets first depends on the machine's load.
RACING_LIMITS = {"cpu_limit", "memory_limit"}


def assert_same_outcome(found, verdict):
    shown = f"{found['status']}, {found['reason']} in the place of {verdict!r}"
    assert found["status"] == verdict.status, shown
    reasons = {found["reason"], verdict.reason}
    assert len(reasons) == 1 or reasons == RACING_LIMITS, shown
