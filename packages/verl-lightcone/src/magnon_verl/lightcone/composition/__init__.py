"""Drills composed of a schedule of contracts, papers that correct it, a scope and questions."""
