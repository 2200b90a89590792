"""Backups: a zip of the records and the files. Graph nodes are rebuilt from their documents."""
