"""How documents and baselines are written, read, checked and fingerprinted."""
