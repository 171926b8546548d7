"""The preprocessing that a pretrained model brings, for each kind of input."""
