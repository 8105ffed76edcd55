"""Tasks composed of a source of a number, arithmetic on it, a condition, actions and faults.

As in `families`, expected results are worked out in plain Python, apart from the solution and the
executor, so that `audit` compares two independent accounts.
"""
