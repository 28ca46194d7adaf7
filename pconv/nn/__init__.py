"""The layer and the networks. This package imports only torch.

The names of submodules, parameters and buffers, such as `normalise.u`, are checkpoint keys.
"""
