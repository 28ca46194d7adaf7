"""The entry point of `python -m pconv`."""

from pconv.cli import main

main()
