def list_result_outputs(rule_name, prefix="{table}", category="{table}"):
    """Return the outputs of a rule that writes files under results/."""
    patterns = (f"results/{{scale}}{prefix}{suffix}" for suffix in RESULT_FILES[rule_name])
    return [update(report(pattern, category=category)) for pattern in patterns]
