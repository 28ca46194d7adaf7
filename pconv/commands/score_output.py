"""The output of `pconv evaluate` and `pconv fid`."""

import json
from typing import Any


def print_scores(result: dict[str, Any], as_json: bool) -> None:
    """`result` has the public keys of `--json`: metric, value, further and warning."""
    if as_json:
        print(json.dumps(result))
        return
    for name, value in {result["metric"]: result["value"], **result["further"]}.items():
        print(f"{name} {value:.6g}")
    if result["warning"]:
        print(result["warning"])
