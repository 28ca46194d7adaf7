"""Human-readable durations and byte counts."""


def format_duration(seconds: float) -> str:
    for unit, unit_seconds, limit in (("s", 1, 100), ("min", 60, 100), ("h", 3600, 48)):
        if seconds / unit_seconds < limit:
            return f"{seconds / unit_seconds:.0f} {unit}"
    return f"{seconds / 86400:.1f} days"


def format_bytes(byte_count: float) -> str:
    if byte_count >= 1e9:
        return f"{byte_count / 1e9:.1f} GB"
    if byte_count >= 1e7:
        return f"{byte_count / 1e6:.0f} MB"
    return f"{byte_count / 1e6:.1f} MB"
