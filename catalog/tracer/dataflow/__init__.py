"""Which value each tensor holds, through views and in-place writes."""
