"""Train PDA to balance a pole in MuJoCo, then save the model, load it again and score it."""

from stable_baselines3.common.env_util import make_vec_env
from stable_baselines3.common.evaluation import evaluate_policy

from sb3_pda import PDA

TASK = "InvertedPendulum-v5"

model = PDA("MlpPolicy", make_vec_env(TASK, n_envs=8), seed=0, tensorboard_log="runs")
model.learn(40_000, progress_bar=True)
model.save("runs/quickstart")

model = PDA.load("runs/quickstart")
mean, std = evaluate_policy(model, make_vec_env(TASK, n_envs=10, seed=1000), n_eval_episodes=10)
print(f"Score on {TASK}: {mean:.0f} +/- {std:.0f} of 1000")
print("Model: runs/quickstart.zip. Curves: tensorboard --logdir runs")
