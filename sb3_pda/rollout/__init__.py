"""Acting in the environment."""
