"""The benchmark tasks, built the same way for every agent."""

from stable_baselines3.common.env_util import make_vec_env
from stable_baselines3.common.vec_env import VecEnv

import sb3_pda  # noqa: F401  (registers the paper's tasks)

# These make MuJoCo v5 comparable with the v3 and v4 tasks of published scores.
COMPARABLE = {
    "Ant-v5": {"include_cfrc_ext_in_observation": False, "contact_cost_weight": 0},
    "Walker2d-v5": {"xml_file": "walker2d.xml"},
    "Humanoid-v5": {"contact_cost_weight": 0},
}


def make_task(task: str, n_envs: int, seed: int | None = None) -> VecEnv:
    # Without render_mode=None, LunarLander keeps every exhaust particle and runs six times slower.
    return make_vec_env(task, n_envs, seed=seed, env_kwargs={"render_mode": None, **COMPARABLE.get(task, {})})
