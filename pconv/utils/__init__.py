"""Files, locks, hashes, subprocesses and system information. This package does not import torch."""
