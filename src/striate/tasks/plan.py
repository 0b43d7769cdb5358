"""How a model is to be trained, which its file keeps as a record."""

from dataclasses import asdict, dataclass
from typing import Any

from striate.training.task import Metrics, Settings


@dataclass(frozen=True)
class Plan:
    settings: Settings
    loss: str
    label_smoothing: float
    balanced: bool

    def __str__(self) -> str:
        settings = self.settings
        epochs = "1 epoch" if settings.epochs == 1 else f"{settings.epochs} epochs"
        rate = f"{settings.optimizer} at rate {settings.lr:.3g}"
        return f"{epochs} of {rate} in batches of {settings.batch_size}"

    def record(self, metrics: Metrics) -> dict[str, Any]:
        """Without the time taken, so that a repeat of the run writes the same file."""
        return {
            "plan": asdict(self),
            "metrics": {name: metrics[name] for name in metrics if name != "seconds"},
        }
