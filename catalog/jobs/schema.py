"""Constraints and indexes of the private `Job` and `Worker` labels."""

SCHEMA = [
    "CREATE CONSTRAINT job_id IF NOT EXISTS FOR (j:Job) REQUIRE j.id IS UNIQUE",
    "CREATE INDEX job_status IF NOT EXISTS FOR (j:Job) ON (j.status)",
    "CREATE INDEX job_model IF NOT EXISTS FOR (j:Job) ON (j.model)",
    "CREATE INDEX job_position IF NOT EXISTS FOR (j:Job) ON (j.position)",
    "CREATE INDEX job_upload IF NOT EXISTS FOR (j:Job) ON (j.upload)",
    "CREATE CONSTRAINT worker_id IF NOT EXISTS FOR (w:Worker) REQUIRE w.id IS UNIQUE",
]
