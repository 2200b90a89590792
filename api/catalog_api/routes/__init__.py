"""One module of routes for each area. Each has a `router`, listed in `app.py`."""
