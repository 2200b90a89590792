"""The Celery worker and the runner. Private: start it with `catalog worker`."""
