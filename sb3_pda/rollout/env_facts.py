"""What an env says about itself. Many VecEnvs outside SB3 leave ``get_attr`` out or answer None, and PPO never asks."""

from stable_baselines3.common.vec_env import VecEnv


def has_masks(env: VecEnv) -> bool:
    try:
        # An env that claims even this name claims them all.
        return env.has_attr("action_masks") and not env.has_attr("an_attribute_that_no_env_has")
    except (AttributeError, NotImplementedError):
        return False


def time_limit(env: VecEnv | None) -> int | None:
    """The ``max_episode_steps`` that the env was registered or made with."""
    try:
        return None if env is None or not env.has_attr("spec") else env.get_attr("spec", 0)[0].max_episode_steps
    except (AttributeError, NotImplementedError, TypeError):
        return None
