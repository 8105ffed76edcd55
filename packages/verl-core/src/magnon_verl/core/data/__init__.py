"""Makes and checks task files: generating, importing, splitting, auditing and overlap."""
