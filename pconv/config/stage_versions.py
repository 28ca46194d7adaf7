"""Version numbers that invalidate stored artifacts when the code of a stage changes.

Increment a stage's version when its method changes: the next build then repeats that stage and all
later ones. Do not increment it for a change that affects only rounding or random streams: stored
runs stay valid, and run.json records which code version trained which iterations. Results are
therefore bit-identical only within a release. tests/compatibility/test_golden_values.py fails on
either kind of change.
"""

SUBSET = 3
TRAIN = 1
SAMPLE = 1
FEATURES = 1
SCORE = 1
MEMORIZATION = 1
