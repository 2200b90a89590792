"""What keeps submitted code away from credentials, data and the network."""
