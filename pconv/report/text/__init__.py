"""The sentences of captions, footnotes and verdict summaries."""
