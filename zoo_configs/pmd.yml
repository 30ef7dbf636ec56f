# PMD for rl-baselines3-zoo. An entry is the algorithm's defaults, plus what the task needs.
# Entries are untuned unless marked, and n_timesteps is a budget, not a measured need.
# The policy standardises observations itself, so there is no `normalize`.

default: &default
  policy: MlpPolicy
  n_envs: 8
  n_timesteps: !!float 1e6

atari:
  <<: *default
  policy: CnnPolicy
  n_timesteps: !!float 1e7
  env_wrapper:
    - stable_baselines3.common.atari_wrappers.AtariWrapper
  frame_stack: 4
  gamma: 0.99

# Classic control

CartPole-v1:
  <<: *default
  n_timesteps: !!float 1e5

Acrobot-v1:
  <<: *default
  n_timesteps: !!float 2e5

Pendulum-v1:
  <<: *default
  n_timesteps: !!float 1e5
  gamma: 0.98  # tuned for PDA: a swing pays off within 50 steps

MountainCar-v0:
  <<: *default
  n_timesteps: !!float 5e5

MountainCarContinuous-v0:
  <<: *default
  n_timesteps: !!float 1e5
  noise_correlation: 0.9  # independent noise never swings the car up to the goal

# Toy text

FrozenLake-v1:
  <<: *default
  n_timesteps: !!float 2e5

FrozenLake8x8-v1:
  <<: *default
  n_timesteps: !!float 1e6

CliffWalking-v1:
  <<: *default
  n_timesteps: !!float 2e5
  env_wrapper:  # the task has no time limit, so an evaluation could run for ever
    - gymnasium.wrappers.TimeLimit:
        max_episode_steps: 200

Taxi-v4: &taxi
  <<: *default
  n_timesteps: !!float 1e6
Taxi-v3: *taxi

# Box2D

LunarLander-v3:
  <<: *default
  n_timesteps: !!float 3e5
  step_size: 0.3  # tuned: PMD never forgets an early mistake

LunarLanderContinuous-v3:
  <<: *default
  n_timesteps: !!float 5e5

BipedalWalker-v3:
  <<: *default
  n_timesteps: !!float 2e6

BipedalWalkerHardcore-v3:
  <<: *default
  n_timesteps: !!float 2e7

CarRacing-v3:
  <<: *default
  n_timesteps: !!float 4e6
  policy: CnnPolicy
  frame_stack: 2

# MuJoCo

InvertedPendulum-v5: &inverted-pendulum
  <<: *default
  n_timesteps: !!float 1e5
InvertedPendulum-v4: *inverted-pendulum

InvertedDoublePendulum-v5: &inverted-double-pendulum
  <<: *default
  n_timesteps: !!float 5e5
InvertedDoublePendulum-v4: *inverted-double-pendulum

Reacher-v5: &reacher
  <<: *default
  n_timesteps: !!float 1e6
Reacher-v4: *reacher

Pusher-v5:
  <<: *default
  n_timesteps: !!float 1e6

HalfCheetah-v5: &half-cheetah
  <<: *default
  n_timesteps: !!float 1e6
HalfCheetah-v4: *half-cheetah

Hopper-v5: &hopper
  <<: *default
  n_timesteps: !!float 1e6
Hopper-v4: *hopper

Walker2d-v5: &walker2d
  <<: *default
  n_timesteps: !!float 1e6
Walker2d-v4: *walker2d

Ant-v5: &ant
  <<: *default
  n_timesteps: !!float 1e6
Ant-v4: *ant

Swimmer-v5: &swimmer
  <<: *default
  n_timesteps: !!float 1e6
  gamma: 0.9999  # a stroke pays off hundreds of steps later
  gae_lambda: 0.98  # tuned, with the step: otherwise most seeds settle on a short stroke
  step_size: 0.3
Swimmer-v4: *swimmer

Humanoid-v5: &humanoid
  <<: *default
  n_timesteps: !!float 1e7
Humanoid-v4: *humanoid

HumanoidStandup-v5: &humanoid-standup
  <<: *default
  n_timesteps: !!float 1e7
HumanoidStandup-v4: *humanoid-standup

# The tasks of Ju & Lan, tuned for PDA

sb3_pda/GridWorld-v0:
  <<: *default
  n_timesteps: !!float 2e5
  gamma: 0.99
  gae_lambda: 0.5
  ent_coef: 0.2
  window: 8
  learning_rate: !!float 3e-3
  critic_learning_rate: !!float 5e-3
  policy_kwargs: dict(activation_fn=nn.ReLU, features_extractor_class=Ramps)

sb3_pda/LQR-v0:
  <<: *default
  n_timesteps: !!float 5e5
  policy: LinearPolicy
  gamma: 0.99
  guard: BlowUpGuard()
  policy_kwargs: dict(curvature="full", critic_features_class=Monomials)
