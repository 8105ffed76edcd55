"""Multi-turn episodes: played under budgets, sampled from a policy, searched and credited."""
