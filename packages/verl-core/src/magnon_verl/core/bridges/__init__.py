"""Our rewards, called by other trainers. Each module is imported only by those who use it."""
