"""One module per `pconv` command. `pconv/cli.py` declares the arguments, and says how to add one.

`options` and `score_output` are shared by several commands, and `costs` belongs to `plan`.
"""
