"""Split a budget over four channels whose yields change at every step, with PDA and with PPO behind a wrapper."""

import gymnasium as gym
import numpy as np
from stable_baselines3 import PPO
from stable_baselines3.common.env_util import make_vec_env
from stable_baselines3.common.evaluation import evaluate_policy

from sb3_pda import PDA, Budget

PRICES = np.array([1.0, 1.0, 2.0, 3.0])
BUDGET = Budget(limit=2.0, costs=PRICES)


class Advertising(gym.Env):
    """The observation is each channel's yield. Sales saturate, and overspending is an error."""

    def __init__(self):
        self.observation_space = gym.spaces.Box(0, 1, (4,), np.float64)
        self.action_space = gym.spaces.Box(0, 1, (4,), np.float32)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.yields = self.np_random.random(4)
        return self.yields, {}

    def step(self, action):
        if PRICES @ action > BUDGET.limit * (1 + 1e-6):
            raise ValueError(f"{action} costs {PRICES @ action}, which is over the budget.")
        return self.yields, float(self.yields @ np.log1p(3 * action)), True, False, {}


class Projected(gym.ActionWrapper):
    """What PPO needs, in training and in deployment: move each action to the nearest affordable one."""

    def action(self, action):
        return BUDGET.project(action[None], np.ones(4), self.action_space.low, self.action_space.high)[0]


def main(steps=6144, seed=0):
    pda = PDA("MlpPolicy", make_vec_env(Advertising, 8, seed), n_steps=64, action_set=BUDGET, seed=seed)
    ppo = PPO("MlpPolicy", make_vec_env(Advertising, 8, seed, wrapper_class=Projected), n_steps=64, seed=seed)
    sales = {}
    for name, model, wrapper in (("PDA", pda, None), ("PPO", ppo, Projected)):
        unseen = make_vec_env(Advertising, 10, seed + 1000, wrapper_class=wrapper)
        sales[name], _ = evaluate_policy(model.learn(steps), unseen, n_eval_episodes=500)
        print(f"{name} sells {sales[name]:.3f}")
    return sales


if __name__ == "__main__":
    main()
