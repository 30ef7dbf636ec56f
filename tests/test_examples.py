from examples import budget, fine_tune, mixed_actions


def test_budget_is_never_broken_and_pda_sells_as_much_as_ppo():
    sales = budget.main()  # the env raises on any action over the budget
    assert sales["PDA"] >= sales["PPO"]


def test_mixed_actions_shift_up_with_speed():
    before, after, actions = mixed_actions.main()
    assert after > before / 3
    assert [action["gear"] for action in actions] == [1, 2, 3]


def test_a_heavier_kl_penalty_stays_closer_and_gains_less():
    (start, _), (close, close_kl), (free, free_kl) = fine_tune.main().values()
    assert start < close < free
    assert close_kl < free_kl / 2
