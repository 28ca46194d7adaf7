"""Building the networks of a run, and loading their weights."""
