"""What Kernel Tuner's scripts take from its package of this name."""
