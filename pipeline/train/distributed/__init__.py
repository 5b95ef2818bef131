"""Several processes on one run, under torchrun. The first one alone reads and writes the run."""
