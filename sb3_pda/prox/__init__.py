"""The prox problems and their solvers: pure mathematics that imports nothing from SB3."""
