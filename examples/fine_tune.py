"""Improve a saved PPO model while staying close to it. The weight of the KL penalty sets how close."""

import tempfile
from pathlib import Path

import numpy as np
import torch as th
from stable_baselines3 import PPO
from stable_baselines3.common.env_util import make_vec_env
from stable_baselines3.common.evaluation import evaluate_policy

from sb3_pda import PDA, KLPenalty


def divergence(model, reference):
    """The mean KL(model ‖ reference) over the states of the model's last rollout."""
    states = th.as_tensor(np.reshape(model.rollout_buffer.observations, (-1, 4)))
    with th.no_grad():
        pair = (each.policy.get_distribution(states).distribution for each in (model, reference))
        return float(th.distributions.kl_divergence(*pair).mean())


def score(model):
    return evaluate_policy(model, make_vec_env("CartPole-v1", 20, model.seed + 1000), 20, deterministic=False)[0]


def main(steps=8192, seed=0):
    ppo = PPO("MlpPolicy", make_vec_env("CartPole-v1", 8, seed), n_steps=256, seed=seed, device="cpu").learn(4096)
    results = {"PPO": (score(ppo), 0.0)}
    with tempfile.TemporaryDirectory() as folder:
        ppo.save(path := Path(folder) / "ppo.zip")
        for coef in (20.0, 0.5):
            model = PDA("MlpPolicy", make_vec_env("CartPole-v1", 8, seed), regularizer=KLPenalty(path, coef), seed=seed)
            results[f"coef={coef:g}"] = score(model.learn(steps)), divergence(model, ppo)
    for name, (mean_return, kl) in results.items():
        print(f"{name}: return {mean_return:.0f}, KL {kl:.3f}")
    return results


if __name__ == "__main__":
    main()
