"""`volterra.ppa`: area and delay, paid for only where a design is proved equivalent."""
