"""Expression + schedule + parameters -> module. Runs only in a compiler subprocess."""
