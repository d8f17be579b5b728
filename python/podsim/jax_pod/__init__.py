"""Everything that touches JAX.

It relies on JAX's private names, so it takes only known versions.
"""

import jax
import jaxlib

from podsim.errors import unsupported

SUPPORTED_VERSIONS = ("0.10.2",)

for package in (jax, jaxlib):
    if package.__version__ not in SUPPORTED_VERSIONS:
        raise unsupported(
            f"podsim's fake pod works with JAX {' or '.join(SUPPORTED_VERSIONS)}, and this is "
            f"{package.__name__} {package.__version__}\n"
            f"  Install jax=={SUPPORTED_VERSIONS[-1]} and jaxlib=={SUPPORTED_VERSIONS[-1]}."
        )
