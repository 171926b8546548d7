"""The built-in update steps."""

from trainkit.engine.update.step import Step
from trainkit.registry import register


@register("updater", "standard")
def standard(step: Step) -> None:
    """One backward pass, then one step of every optimizer. The default."""
    step.differentiate()
    step.apply()


@register("updater", "closure")
def closure(step: Step) -> None:
    """Lets the optimizer evaluate the loss as often as it likes. The default with lbfgs."""
    step.apply(closure=step.backward)
