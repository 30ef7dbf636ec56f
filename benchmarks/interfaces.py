"""
All three algorithms beside SB3's PPO, through each interface, on small and large cases. Run it on an idle machine.

python -m benchmarks.interfaces [SECTION ...]

Thread settings stay as a user finds them. The env costs almost nothing, so the algorithms' own time shows.
"""

import io
import tempfile
from collections.abc import Callable
from functools import partial

from gymnasium import spaces
from stable_baselines3 import PPO
from stable_baselines3.common.callbacks import BaseCallback
from stable_baselines3.common.vec_env import VecNormalize

from benchmarks.reach import Reach, with_action_dims, with_actions, with_choices, with_states, with_values
from benchmarks.timing import TRANSITIONS, Timed, learning, publish, race
from benchmarks.zoo import command
from sb3_pda import PDA, PMD, REINFORCE

ALGORITHMS = {"PDA": PDA, "PMD": PMD, "REINFORCE": REINFORCE, "SB3 PPO": PPO}
ROUNDS = 3
ZOO_STEPS = 12_288  # whole rollouts for every entry


#: The task, and what both sides' constructors get
CASES: dict[str, tuple[Reach, dict]] = {
    "Box": (Reach(), {}),
    "100 action dimensions": (with_action_dims(100), {}),
    "3 actions": (with_choices(3), {}),
    "2,000 actions": (with_choices(2000), {}),
    "MultiDiscrete, 8 sizes": (with_actions(spaces.MultiDiscrete(range(2, 10))), {}),
    "MultiBinary(20)": (with_actions(spaces.MultiBinary(20)), {}),
    "2,000 observation values": (with_values(2000), {}),
    "2,000 states": (with_states(2000), {}),
    "layers of 512": (Reach(), {"policy_kwargs": {"net_arch": [512, 512]}}),
    "no hidden layer": (Reach(), {"policy_kwargs": {"net_arch": []}}),
}


class Watcher(BaseCallback):
    """A user's callback, which gets all of PPO's locals."""

    def _on_step(self) -> bool:
        return bool(self.locals["values"].isfinite().all())


def trained(algorithm, env, **settings):
    """A model whose window is full, with as many transitions in an update as PDA takes."""
    if algorithm is PPO:
        settings["n_steps"] = max(TRANSITIONS // env.num_envs, 32)
    model = algorithm("MlpPolicy", env, seed=0, **settings)
    return model.learn(getattr(model, "window", 1) * model.n_steps * env.num_envs)


def contest(work: Callable[..., Timed]) -> dict[str, int]:
    return race({name: work(algorithm) for name, algorithm in ALGORITHMS.items()}, ROUNDS)


def learn():
    def one_update(algorithm, make_env: Callable, settings: dict | None = None, **arguments) -> Timed:
        return learning(trained(algorithm, make_env(), **settings or {}), 1, **arguments)

    for name, (task, settings) in CASES.items():
        yield name, contest(partial(one_update, make_env=partial(task.env, 8), settings=settings))
    for n_envs in (1, 256):
        yield f"n_envs={n_envs}", contest(partial(one_update, make_env=partial(Reach().env, n_envs)))
    yield "n_envs=1, a callback", contest(partial(one_update, make_env=partial(Reach().env, 1), callback=Watcher()))
    yield "VecNormalize", contest(partial(one_update, make_env=lambda: VecNormalize(Reach().env(8))))


def sample():
    """Rows for each second of ``predict``, with its default of drawing the actions."""

    def calls(algorithm, task: Reach, settings: dict, rows: int) -> Timed:
        model, obs = algorithm("MlpPolicy", task.env(8), **settings), task.env(rows).reset()
        return lambda: sum(len(model.predict(obs)[0]) for _ in range(max(200 // rows, 3)))

    for name, (task, settings) in CASES.items():
        for rows in (1, 10_000):
            yield f"{name}, rows={rows}", contest(partial(calls, task=task, settings=settings, rows=rows))


def files():
    for name in ("Box", "layers of 512"):
        task, settings = CASES[name]
        models = {algorithm: trained(algorithm, task.env(64), **settings) for algorithm in ALGORITHMS.values()}

        def saves(algorithm, models=models) -> Timed:
            return lambda: len([models[algorithm].save(io.BytesIO()) for _ in range(5)])

        def loads(algorithm, models=models) -> Timed:
            models[algorithm].save(file := io.BytesIO())
            return lambda: len([algorithm.load(io.BytesIO(file.getvalue())) for _ in range(5)])

        yield f"{name}, save", contest(saves)
        yield f"{name}, load", contest(loads)


def zoo():
    """Steps for each second of a whole command, with each algorithm's own entry, one evaluation and saving."""

    def training(algorithm, task: str) -> Timed:
        def run() -> int:
            with tempfile.TemporaryDirectory() as folder:
                command(algorithm.__name__, task, ZOO_STEPS, folder, "--seed=0", f"--eval-freq={ZOO_STEPS}")
            return ZOO_STEPS

        return run

    for task in ("CartPole-v1", "Pendulum-v1", "Acrobot-v1"):
        yield task, contest(partial(training, task=task))


SECTIONS = {"learn": learn, "sample": sample, "files": files, "zoo": zoo}


if __name__ == "__main__":
    publish(__doc__, SECTIONS)
