import gymnasium as gym
import numpy as np
import torch as th
from stable_baselines3.common.vec_env import DummyVecEnv

from sb3_pda import PDA
from sb3_pda.evaluation import critic
from sb3_pda.evaluation.batch import Batch
from sb3_pda.rollout.transitions import Transitions


class Diary(gym.Env):
    """Ends its episodes at random in both ways, and writes down every transition itself."""

    observation_space = gym.spaces.Box(-5, 5, (2,))
    action_space = gym.spaces.Discrete(3)

    def __init__(self):
        self.entries = []

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.state = self.np_random.normal(size=2).astype(np.float32)
        return self.state, {}

    def step(self, action):
        before, self.state = self.state, self.np_random.normal(size=2).astype(np.float32)
        outcome = (self.state, float(action + before[0]), *(self.np_random.random(2) < 0.15).tolist())
        self.entries.append((before, int(action), *outcome))
        return *outcome, {}


class NoFit:
    def fit(self, problem, effort=1.0):
        pass


def test_window_advantages_equal_a_direct_sum_over_the_envs_own_records():
    steps, gamma, gae_lambda = 12, 0.9, 0.8
    env = DummyVecEnv([Diary, Diary])
    model = PDA("MlpPolicy", env, n_steps=steps, window=3, batch_size=16, gradient_steps=8, seed=0)
    policy, behaviour = model.policy, []

    def probability(state, action):
        return policy.get_distribution(th.tensor(state)[None]).distribution.probs[0, action].item()

    def value(state):
        return policy.predict_values(th.tensor(state)[None]).item()

    def record(locals_, globals_):
        behaviour.append([probability(*diary.entries[-1][:2]) for diary in env.envs])
        return True

    model.learn(3 * 2 * steps, callback=record)
    batch = Batch(Transitions.join(model._window), policy)
    labels = critic.evaluate(batch, batch.transitions.rewards, NoFit(), gamma, gae_lambda, steps, 1.0)

    expected, smallest_ratio = np.zeros((3 * steps, 2)), 1.0
    for start, index in np.ndindex(expected.shape):
        weight = 1.0
        for step in range(start, (start // steps + 1) * steps):
            state, action, following, reward, terminated, truncated = env.envs[index].entries[step]
            if step > start:
                ratio = min(1, probability(state, action) / behaviour[step][index])
                weight, smallest_ratio = weight * gamma * gae_lambda * ratio, min(smallest_ratio, ratio)
            expected[start, index] += weight * (reward + gamma * (not terminated) * value(following) - value(state))
            if terminated or truncated:
                break
    endings = {entry[-2:] for diary in env.envs for entry in diary.entries}
    assert {(True, False), (False, True)} <= endings and smallest_ratio < 0.9
    np.testing.assert_allclose(labels.advantages, expected, atol=1e-4)
