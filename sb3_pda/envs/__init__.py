"""Tasks whose optimum is known exactly. Importing this package registers those of Ju & Lan with Gymnasium."""

import gymnasium as gym

from sb3_pda.envs.finite_mdp import FiniteMDP
from sb3_pda.envs.grid_world import GridWorld
from sb3_pda.envs.lqr import LQR

__all__ = ["LQR", "FiniteMDP", "GridWorld"]

for _name in ("GridWorld", "LQR"):
    if f"sb3_pda/{_name}-v0" not in gym.registry:  # registering twice warns, as on a notebook's reload
        gym.register(f"sb3_pda/{_name}-v0", entry_point=f"sb3_pda.envs:{_name}", max_episode_steps=1000)
