"""Policy evaluation: the window of recent rollouts, the critic and the advantages."""
