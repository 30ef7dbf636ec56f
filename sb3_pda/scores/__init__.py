"""What the score means for each kind of action, and the networks that hold it."""
