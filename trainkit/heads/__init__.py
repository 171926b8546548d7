"""A head is the one way from a model's output to a prediction.

Metrics, `eval --by-class`, `predict` and the report all go through it, so they cannot disagree.
"""

from trainkit.heads.classes import ClassHead
from trainkit.heads.columns import ColumnsHead
from trainkit.heads.head import Head, Outcome
from trainkit.heads.numbers import NumberHead
from trainkit.heads.sets import SetHead
from trainkit.heads.tags import TagHead

__all__ = ["ClassHead", "ColumnsHead", "Head", "NumberHead", "Outcome", "SetHead", "TagHead"]
