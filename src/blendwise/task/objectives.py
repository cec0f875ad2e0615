"""What a built-in member is trained to predict."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Objective:
    """By default, the target's mean or its classes' probabilities.

    `quantile` asks for the quantile of that level, and `relative` weighs each row by one over its
    target. `tweedie_power` asks for the mean by that deviance, and `on_logarithms` for the mean of
    log(1 + target). `ordinal` asks for the mean of the classes' places in their order.
    """

    quantile: float | None = None
    relative: bool = False
    tweedie_power: float | None = None
    on_logarithms: bool = False
    ordinal: bool = False
