"""The description of noise that a party sends to the server. Unlike `mechanisms`, it needs no optional library."""

from ppdm_net.serialization import Message


class NoiseSpec(Message, frozen=True):
    """Discrete Gaussian or discrete Laplace noise."""

    scale: float
    is_laplace: bool = False
