description: GRPO on Series B due-diligence drills, rewarded by completion and by format.
algorithm: grpo
base_model: Qwen/Qwen2.5-1.5B-Instruct

dataset:
  generator: lightcone.drill
  train_size: 4000
  test_size: 200

training:
  max_steps: 500
  rollout_n: 8
  kl_coeff: 0.05
  learning_rate: 1e-6
  prompts_per_step: 32
  max_prompt_tokens: 3072
  max_response_tokens: 2048

reward_aliases:
  drill_reward_weight: lightcone.drill.weight
  format_reward_weight: format.weight
  partial_credit: lightcone.drill.partial_credit

reward_config:
  drill_reward_weight: 0.9
  format_reward_weight: 0.1
  # Keeps a well-formatted near miss below any pass.
  partial_credit: 0.5
