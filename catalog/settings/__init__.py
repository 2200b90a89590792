"""Every limit and address, as `CATALOG_*` environment variables. One module holds one area."""
