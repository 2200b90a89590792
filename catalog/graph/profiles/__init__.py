"""Profiles as data: the file, and the answers that come from it. Nothing here needs torch."""
