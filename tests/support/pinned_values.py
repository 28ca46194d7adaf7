"""Pinned values that several test modules compare with."""

# The digests of the subsets of `cifar10_reserved`, which the `small` scale uses.
SMALL_DIGESTS = {
    "all": "25e98ffe10b28d25885dc14c9856cde24569a445b0a956977dbd5d3bab974252",
    "reserve": "7f99b683fcf830a985da16cb97878316a96787c82e0b904b1f983303495da2fc",
}
