"""torch's optimizers under short names, with torch's own options."""

from torch import optim

from trainkit.optim import muon  # noqa: F401 - it registers itself
from trainkit.registry import register

for _name, _optimizer in {
    "adadelta": optim.Adadelta,
    "adafactor": optim.Adafactor,
    "adagrad": optim.Adagrad,
    "adam": optim.Adam,
    "adamax": optim.Adamax,
    "adamw": optim.AdamW,
    "asgd": optim.ASGD,
    "lbfgs": optim.LBFGS,
    "muon": optim.Muon,
    "nadam": optim.NAdam,
    "radam": optim.RAdam,
    "rmsprop": optim.RMSprop,
    "rprop": optim.Rprop,
    "sgd": optim.SGD,
    "sparse_adam": optim.SparseAdam,
}.items():
    register("optimizer", _name)(_optimizer)
