"""Choose a gear and a throttle at once: a Dict action space, passed to PDA as it is."""

import gymnasium as gym
import numpy as np
from stable_baselines3.common.env_util import make_vec_env
from stable_baselines3.common.evaluation import evaluate_policy

from sb3_pda import PDA


class Cruise(gym.Env):
    """Follow a speed limit for 25 steps. Gear g pulls best at the speed g − ½."""

    def __init__(self):
        self.observation_space = gym.spaces.Box(0, 3, (2,), np.float64)  # speed and limit
        self.action_space = gym.spaces.Dict(gear=gym.spaces.Discrete(3, start=1), throttle=gym.spaces.Box(0, 1, (1,)))

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.speed, self.limit, self.steps = 0.0, self.np_random.uniform(0.5, 2.8), 0
        return np.array([self.speed, self.limit]), {}

    def step(self, action):
        pull = np.exp(-((self.speed - action["gear"] + 0.5) ** 2))
        self.speed = min(0.8 * self.speed + 0.8 * pull * action["throttle"][0], 3.0)
        self.steps += 1
        return np.array([self.speed, self.limit]), -abs(self.speed - self.limit), False, self.steps == 25, {}


def main(steps=30_000, seed=0):
    model = PDA("MlpPolicy", make_vec_env(Cruise, 8, seed), gamma=0.9, seed=seed)
    before, _ = evaluate_policy(model, make_vec_env(Cruise, 10, seed + 1000), n_eval_episodes=50)
    after, _ = evaluate_policy(model.learn(steps), make_vec_env(Cruise, 10, seed + 1000), n_eval_episodes=50)
    print(f"The return rose from {before:.1f} to {after:.1f}")
    actions = [model.predict(np.array([speed, 2.6]), deterministic=True)[0] for speed in (0.0, 1.5, 2.5)]
    print("At the speeds 0, 1.5 and 2.5:", *actions, sep="\n")
    return before, after, actions


if __name__ == "__main__":
    main()
