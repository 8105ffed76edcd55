description: GRPO on workflows, rewarded by the outcome of running them and by format.
algorithm: grpo
base_model: Qwen/Qwen2.5-Coder-1.5B-Instruct

dataset:
  generator: moirae.workflow
  train_size: 4000
  test_size: 200

training:
  max_steps: 500
  rollout_n: 8
  kl_coeff: 0.05
  learning_rate: 1e-6
  prompts_per_step: 32
  max_prompt_tokens: 3072
  max_response_tokens: 1536

reward_aliases:
  workflow_reward_weight: moirae.workflow.weight
  format_reward_weight: format.weight
  executor: moirae.workflow.executor
  partial_credit: moirae.workflow.partial_credit

reward_config:
  workflow_reward_weight: 0.9
  format_reward_weight: 0.1
  # Keeps a well-formatted near miss below any pass.
  partial_credit: 0.5
