"""The back end that this processor gets."""

from streamcov.backends.products.base import ProductBackend
from streamcov.backends.products.plain import PlainProducts
from streamcov.backends.products.x86 import X86Products
from streamcov.kernels.emitter import target_has


def product_backend() -> ProductBackend:
    """Either one is right on any processor, so a cluster's workers may differ from the one that chooses."""
    return X86Products() if target_has("avx2") else PlainProducts()
