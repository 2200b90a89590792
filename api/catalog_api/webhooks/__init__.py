"""Sending webhook deliveries: what they say, and how they travel."""
