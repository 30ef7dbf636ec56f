"""The hyperparameters that `python -m sb3_pda train` uses. Installed as ``sb3_pda.zoo_configs``."""
