"""The loop that steps the environment."""

from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

import numpy as np
from stable_baselines3.common import callbacks
from stable_baselines3.common.vec_env import VecEnv

from sb3_pda.observations import Observations, apply, check_states
from sb3_pda.rollout.actor import Actor
from sb3_pda.rollout.checks import check_finite
from sb3_pda.rollout.normalizer import RewardDrift
from sb3_pda.rollout.stop_rules import StopRule, Verdict
from sb3_pda.rollout.transitions import Transitions, stack
from sb3_pda.scores.head import Context, NoiseSource

if TYPE_CHECKING:
    from sb3_pda.base import ScoreAlgorithm

NOISE_STEPS = 64  # drawn at a time


def reads_torch_locals(callback: callbacks.BaseCallback | None) -> bool:
    """Whether user code runs in ``callback``. SB3's and the zoo's own never read the locals that cost time."""
    if callback is None:
        return False
    if type(callback).__module__ not in (callbacks.__name__, "rl_zoo3.callbacks"):
        return True
    if isinstance(callback, callbacks.ConvertCallback):
        return callback.callback is not None
    children = [getattr(callback, name, None) for name in ("callback", "callback_on_new_best")]
    return any(map(reads_torch_locals, [*children, *getattr(callback, "callbacks", [])]))


class Collector:
    """Collects one rollout with the model's present policy, and keeps the model's counters and last observation."""

    def __init__(self, model: "ScoreAlgorithm", env: VecEnv, noise: NoiseSource, use_masks: bool) -> None:
        self.model = model
        self.env = env
        self.noise = noise
        self.use_masks = use_masks
        self.normalizer = model.get_vec_normalize_env()
        drifts = self.normalizer is not None and self.normalizer.training and self.normalizer.norm_reward
        self.drift = RewardDrift(self.normalizer) if drifts else None  # type: ignore[arg-type]
        self.keeps_raw = model.policy.reads_raw_observations
        self.steps: list[tuple[Any, ...]] = []
        self.finals: dict[int, Observations] = {}  # by row, each a batch of one
        self.truncated: list[int] = []
        self.restarts: list[int] = []

    def run(self, callback: callbacks.BaseCallback, stop: StopRule) -> Transitions | None:
        """Step until ``stop`` says so. Return None if the callback ends the training first."""
        model, env, normalizer = self.model, self.env, self.normalizer
        actor, codec, n_envs = Actor(model._acting_policy(), env.num_envs), model.policy.codec, env.num_envs
        wants_torch, no_context = reads_torch_locals(callback), Context()
        shared = {"self": model, "env": env, "callback": callback, "rollout_buffer": model.rollout_buffer}
        callback.update_locals(shared | {"n_rollout_steps": model.n_steps})
        obs = self._own(model._last_obs)
        for n_steps, noise in enumerate(self._noises()):
            context = self._context(obs) if self.use_masks or self.keeps_raw else no_context
            try:
                flat, distribution = actor.choose(obs, context, noise)
            except IndexError:
                check_states(obs, model.observation_space)
                raise
            if codec.n_continuous:
                check_finite("action", flat, model.num_timesteps)
            clipped_actions = actor.to_env(flat, distribution, context)
            model._last_obs = None  # if the step fails or is interrupted, the next `learn` has to reset the env
            new_obs, rewards, dones, infos = env.step(clipped_actions)
            model.num_timesteps += n_envs
            # VecNormalize would spread one NaN over all envs, and hide an infinity by clipping it.
            if normalizer is not None:
                check_finite("observation", normalizer.old_obs, model.num_timesteps)
                check_finite("reward", normalizer.old_reward, model.num_timesteps)
            if self.drift is not None:
                self.drift.note_step()
            next_obs, dones, given = self._own(new_obs), dones.copy(), rewards if normalizer is None else rewards.copy()

            step = {
                "n_steps": n_steps,
                "clipped_actions": clipped_actions,
                "new_obs": next_obs,
                "rewards": rewards,
                "dones": dones,
                "infos": infos,
            }
            if wants_torch:
                step.update(actor.torch_locals(obs, flat, distribution), action_masks=context.masks)
                step["actions"] = codec.to_values(flat)
            callback.update_locals(step)
            try:
                model._last_obs = obs  # as in PPO, a callback finds the observation that was acted on
                if not callback.on_step():
                    return None
            finally:
                model._last_obs, model._last_episode_starts = next_obs, dones
            check_finite("reward", rewards, model.num_timesteps)
            model._update_info_buffer(infos, dones)

            rewards = rewards.copy()
            raw_rewards = rewards if normalizer is None else normalizer.get_original_reward() + (rewards - given)
            self.steps.append((obs, flat, rewards, raw_rewards, dones, *context))
            if np.count_nonzero(dones):
                self._note_endings(dones, infos, n_steps * n_envs)
            obs = next_obs
            verdict = stop(dones)
            if verdict is not Verdict.GO:
                obs = self._cut(obs, dones, n_steps, restart=verdict is not Verdict.STOP)
                if verdict is not Verdict.RESTART:
                    break
        callback.update_locals({"n_steps": len(self.steps)})
        return self._transitions()

    def _own(self, obs: Observations) -> Observations:
        """A checked copy, because an env may write its next observation into the same array."""
        check_finite("observation", obs, self.model.num_timesteps)
        return apply(np.array, obs)

    def _noises(self) -> Iterator[np.ndarray]:
        head, n_envs = self.model.policy.head, self.env.num_envs
        steps = max(1, min(NOISE_STEPS, 2**20 // (n_envs * head.n_noises)))
        while True:
            yield from head.noise(self.noise, (steps, n_envs))

    def _context(self, obs: Observations) -> Context:
        masks = raw = None
        if self.use_masks:
            masks = np.stack([np.ravel(mask) for mask in self.env.env_method("action_masks")])
            masks = self.model.policy.codec.read_masks(masks, self.env.num_envs)
        if self.keeps_raw:
            raw = obs if self.normalizer is None else self.normalizer.get_original_obs()
        return Context(masks, raw)

    def _note_endings(self, dones: np.ndarray, infos: list[dict[str, Any]], first_row: int) -> None:
        for index in dones.nonzero()[0].tolist():
            final = infos[index].get("terminal_observation")
            if final is not None:
                final = apply(lambda values: np.array(values)[None], final)
                check_finite("observation", final, self.model.num_timesteps, index)
                if infos[index].get("TimeLimit.truncated"):
                    self.truncated.append(first_row + index)
                    self.finals[first_row + index] = final

    def _cut(self, obs: Observations, dones: np.ndarray, step: int, restart: bool) -> Observations:
        """Note where each running episode has got to, and return the observation to go on from."""
        for index in range(len(dones)):
            self.finals.setdefault(step * len(dones) + index, apply(lambda x, index=index: x[index : index + 1], obs))
        if restart:
            self.restarts.append(step)
            self.model._last_obs = None
            obs = self.model._last_obs = self._own(self.env.reset())
            self.model._last_episode_starts = np.ones(len(dones), dtype=bool)
        return obs

    def _transitions(self) -> Transitions:
        observations, actions, rewards, raw_rewards, dones, masks, raw = zip(*self.steps, strict=True)
        ended = np.array(dones, dtype=bool)
        terminated = ended.copy()
        terminated.flat[self.truncated] = False
        ended[self.restarts] = True
        cuts = ended.copy()
        cuts[-1] = True
        stacked = stack(observations)
        # An env's own last observation has not been through the VecEnv's cast and reshape.
        finals = [
            apply(lambda final, own: final.astype(own.dtype).reshape(1, *own.shape[1:]), final, stacked)
            for final in self.finals.values()
        ]
        return Transitions(
            rewards=np.array(rewards, dtype=np.float64),
            raw_rewards=np.array(raw_rewards, dtype=np.float64),
            terminated=terminated,
            ended=ended,
            cuts=cuts,
            log_probs=np.zeros(ended.shape),
            observations=stacked,
            actions=stack(actions),
            masks=stack(masks),
            raw_observations=stack(raw),
            final_rows=np.array(list(self.finals)),
            final_observations=stack(finals),
        )
