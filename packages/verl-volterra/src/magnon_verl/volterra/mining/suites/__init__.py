"""The `tests` kind: a repository's own cocotb tests are the judge."""
