"""The search for schedule parameters, and the logs that record it."""
