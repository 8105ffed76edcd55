"""The hardware that synthesis makes of a design, as gates and registers."""
