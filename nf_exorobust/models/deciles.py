"""The loss that `fit` trains with."""

from neuralforecast import register_loss
from neuralforecast.losses.pytorch import MQLoss

LEVELS = [20, 40, 60, 80, 95]


class Deciles(MQLoss):
    """The nine deciles and the 95% interval. The median's column has the model's plain name."""

    def __init__(self) -> None:
        super().__init__(level=LEVELS)
        self.output_names: list[str] = ["" if name == "-median" else name for name in self.output_names]


register_loss(Deciles)
