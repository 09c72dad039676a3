from treevote.numerics.k_means import k_means, nearest

__all__ = ["k_means", "nearest"]
