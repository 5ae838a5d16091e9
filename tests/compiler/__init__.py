"""The compiler alone: expressions and graphs, compiled and launched without the planner."""
