"""What the tests run in their zoo process. Importing the zoo patches Gymnasium, so pytest's own process must not."""

import io
import multiprocessing
import warnings
from contextlib import redirect_stdout

import gymnasium as gym
import numpy as np
from gymnasium import spaces

from sb3_pda import zoo


class Doors(gym.Env):
    """One door in four is open, and nothing but the mask tells which. Trying another is an error."""

    observation_space = spaces.Box(-1, 1, (1,))
    action_space = spaces.Discrete(4)
    metadata = {"render_modes": ["rgb_array"], "render_fps": 10}  # noqa: RUF012

    def __init__(self, render_mode=None):
        self.render_mode = render_mode

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.open = self.np_random.integers(4)
        return np.zeros(1, np.float32), {}

    def step(self, action):
        if action != self.open:
            raise RuntimeError("a forbidden action")
        return self.reset()[0], 1.0, False, False, {}

    def action_masks(self):
        return np.arange(4) == self.open

    def render(self):
        return np.full((16, 16, 3), 60 * self.open, np.uint8)


def start():
    gym.register("Doors-v0", entry_point=Doors, max_episode_steps=10)
    multiprocessing.set_start_method("forkserver", force=True)
    multiprocessing.set_forkserver_preload(["stable_baselines3"])  # once, instead of in each env's process
    warnings.simplefilter("ignore", DeprecationWarning)
    zoo.register()


def command(arguments):
    with redirect_stdout(io.StringIO()) as output:
        zoo.main(arguments)
    return output.getvalue()


def build(algo, env_id, folder, **options):
    """Set up an experiment as ``train`` does. Return its model's plain settings, its saved entry and what it prints."""
    from argparse import Namespace

    from rl_zoo3.exp_manager import ExperimentManager

    with redirect_stdout(io.StringIO()) as output:
        manager = ExperimentManager(Namespace(), algo, env_id, str(folder), eval_freq=-1, verbose=0, **options)
        model, saved = manager.setup_experiment()
    model.env.close()
    plain = {name: value for name, value in vars(model).items() if isinstance(value, (int, float, str))}
    return plain | {
        "class": type(model).__name__,
        "learning_rates": (model.lr_schedule(1.0), model.lr_schedule(0.5)),
        "n_timesteps": manager.n_timesteps,
        "normalized": model.get_vec_normalize_env() is not None,
        "shape": model.observation_space.shape,
        "policy_kwargs": model.policy_kwargs,
        "step_rule": getattr(model, "step_rule", None),
        "saved": saved,
        "output": output.getvalue(),
    }


def sample(algo, trials):
    """Build a model from each of some random trials. Return each trial's arguments, as sampled and as read back."""
    import optuna
    from rl_zoo3 import ALGOS
    from rl_zoo3.hyperparams_opt import HYPERPARAMS_CONVERTER, HYPERPARAMS_SAMPLER

    study, pairs = optuna.create_study(sampler=optuna.samplers.RandomSampler(seed=0)), []
    for index in range(trials):
        trial, is_box = study.ask(), index % 2
        arguments = HYPERPARAMS_SAMPLER[algo](trial, is_box, 1, {})
        ALGOS[algo]("MlpPolicy", "Pendulum-v1" if is_box else "CartPole-v1", **arguments)
        pairs.append((arguments, HYPERPARAMS_CONVERTER[algo](trial.params)))
    return pairs
