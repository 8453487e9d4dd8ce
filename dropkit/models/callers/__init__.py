"""Other programs' cell callers."""
