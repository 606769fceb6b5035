"""From a matrix to stored verdicts: the planner, the referee and the runner."""
