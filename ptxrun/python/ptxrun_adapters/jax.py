"""The adapter of JAX."""


def install() -> None:
    pass
