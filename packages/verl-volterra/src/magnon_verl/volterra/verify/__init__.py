"""`volterra.verify`: testbenches, paid for the faulty variants of a design that they catch."""
