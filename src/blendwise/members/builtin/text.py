"""The member that predicts from the text columns alone."""

from dataclasses import dataclass

from ...runtime.messages import message, option
from ..base import Data, Learner, Work
from .encoding import Cross
from .inputs import Inputs, text_inputs
from .linear import Additive


@dataclass(frozen=True)
class Text(Additive):
    """The sparse model of `text_model`, with its scores calibrated for the loss."""

    def suited(self, data: Data) -> Learner:
        if not data.schema.texts:
            fix = option('columns={NAME: "text"}', "--text NAME")
            raise ValueError(
                message(t'The member "text" needs a text column. Name one with {fix}.')
            )
        return self

    def _crosses(self, work: Work) -> list[Cross]:
        return []

    def _dense_inputs(self, work: Work) -> Inputs:
        return text_inputs(work)
