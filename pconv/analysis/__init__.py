"""Results by cell, statistics and verdicts. This package renders nothing."""
