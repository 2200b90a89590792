"""The tracer: module wrappers, a function mode and a dispatch mode, writing one record."""
