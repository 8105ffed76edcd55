"""Released module paths whose code has moved. Each file re-exports it, and holds no logic.

The packages that lost modules add their folder here to their `__path__`.
"""
