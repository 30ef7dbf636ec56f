"""The runs behind each table of docs/results.md."""

from benchmarks.job import Agent, Job

MUJOCO = ("HalfCheetah-v5", "Hopper-v5", "Walker2d-v5", "Ant-v5")
TO_1M = (25_000, 50_000, 100_000, 150_000, 200_000, 300_000, 400_000, 600_000, 800_000, 1_000_000)

PPO = Agent("ppo", "stable_baselines3.PPO", {"n_steps": 256}, vec_normalize=True)
SBX = Agent("sbx-ppo", "sbx.PPO", {"n_steps": 256}, vec_normalize=True)

SUITES = {
    "peers": [Job(agent, task, seed, TO_1M) for agent in (PPO, SBX) for seed in range(3) for task in MUJOCO],
}
