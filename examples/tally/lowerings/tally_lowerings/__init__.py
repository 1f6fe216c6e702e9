"""Hand-written code for the tally dialect."""
