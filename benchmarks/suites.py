"""The runs behind the tables of docs/results.md."""

from benchmarks.job import Agent, Job

MUJOCO = ("Walker2d-v5", "Hopper-v5", "HalfCheetah-v5", "Ant-v5", "Humanoid-v5")
BESIDE_PPO = MUJOCO[:4]
TO_1M = (25_000, 50_000, 100_000, 150_000, 200_000, 300_000, 400_000, 600_000, 800_000, 1_000_000)
CLASSIC = {
    "CartPole-v1": 25_000,
    "InvertedPendulum-v5": 30_000,
    "Acrobot-v1": 100_000,
    "Pendulum-v1": 100_000,
    "LunarLander-v3": 300_000,
}
SPARSE = {"MountainCar-v0": 200_000, "FrozenLake8x8-v1": 200_000, "Taxi-v4": 150_000}

PDA = Agent("pda", "sb3_pda.PDA")
PMD = Agent("pmd", "sb3_pda.PMD")
REINFORCE = Agent("reinforce", "sb3_pda.REINFORCE")
TSALLIS = [Agent(f"{agent.name}-tsallis", agent.build, {"prox": "tsallis"}) for agent in (PDA, PMD)]
PPO = Agent("ppo", "stable_baselines3.PPO", {"n_steps": 256}, vec_normalize=True)
RANDOM = Agent("random", "benchmarks.random_agent.RandomAgent")

SUITES = {
    "classic": [
        *(Job(agent, task, seed, (n,)) for agent in (PDA, PMD) for task, n in CLASSIC.items() for seed in range(3)),
        *(Job(agent, "CartPole-v1", seed, (25_000,)) for agent in TSALLIS for seed in range(3)),
    ],
    "sparse": [
        Job(agent, task, seed, (n,), final_episodes=500)
        for agent in (PDA, PMD, REINFORCE)
        for task, n in SPARSE.items()
        for seed in range(5)
    ],
    "mujoco-pda": [Job(PDA, task, seed, TO_1M) for seed in range(3) for task in MUJOCO],
    "mujoco-pmd": [Job(PMD, task, seed, (1_000_000,)) for seed in range(3) for task in BESIDE_PPO],
    "mujoco-ppo": [Job(PPO, task, 0, TO_1M) for task in BESIDE_PPO],
    "random": [Job(RANDOM, task, 0, (0,)) for task in (*CLASSIC, *MUJOCO)],
}
