"""REINFORCE: whole trajectories, gradient estimators, baselines, and the phased log barrier."""
