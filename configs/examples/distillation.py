"""A small student that learns from a frozen teacher."""

from torch import Tensor, nn
from torch.nn import functional


class Distilled(nn.Module):
    def __init__(self, student: nn.Module, teacher: nn.Module) -> None:
        super().__init__()
        self.student, self.teacher = student, teacher

    def forward(self, pixels: Tensor) -> dict[str, Tensor]:
        return {"student": self.student(pixels), "teacher": self.teacher(pixels)}


def soft_targets(output: dict[str, Tensor], target: Tensor, temperature: float = 2.0) -> Tensor:
    student, teacher = (functional.log_softmax(output[name] / temperature, dim=1) for name in ("student", "teacher"))
    return functional.kl_div(student, teacher, log_target=True, reduction="none").sum(1) * temperature**2
