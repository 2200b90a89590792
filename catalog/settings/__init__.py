"""Every limit and address, as `CATALOG_*` environment variables. One module holds one area."""

# Defaults of `ClientSettings` that a question reads without importing pydantic.
CLIENT_TIMEOUT_SECONDS = 120
CLIENT_CONNECT_SECONDS = 5
