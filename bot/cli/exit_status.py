"""What the process tells a script."""

WENT_WELL = 0
WENT_WRONG = 1  # something failed, is unknown, was cancelled or is paused
REFUSED = 2  # nothing ran
