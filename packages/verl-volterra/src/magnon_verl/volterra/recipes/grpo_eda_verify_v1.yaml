description: GRPO on writing testbenches, rewarded by the share of faulty designs that they catch.
algorithm: grpo
base_model: Qwen/Qwen2.5-Coder-1.5B-Instruct

dataset:
  generator: volterra.verify
  train_size: 2000
  test_size: 200

training:
  max_steps: 500
  rollout_n: 8
  kl_coeff: 0.05
  learning_rate: 1e-6
  prompts_per_step: 32
  max_prompt_tokens: 1024
  max_response_tokens: 2048
  truncated: fail

reward_config:
  volterra.verify.weight: 0.95
  format.weight: 0.05
  format.only_if: volterra.verify
