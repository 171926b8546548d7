"""What `trainkit init` knows of a file, from which each task makes its guess."""

from trainkit.data.profile.guess import Guess
from trainkit.data.profile.profile import Profile

__all__ = ["Guess", "Profile"]
