"""Writing files safely, and the files of a run folder. No torch is imported, so that runs can be listed quickly."""
