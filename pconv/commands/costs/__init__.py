"""Time and disk estimates for `pconv plan`."""
