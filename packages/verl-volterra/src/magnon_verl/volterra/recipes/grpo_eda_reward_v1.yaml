description: GRPO on RTL design tasks, rewarded by cocotb simulation and by format.
algorithm: grpo
base_model: Qwen/Qwen2.5-Coder-1.5B-Instruct

dataset:
  generator: volterra.cocotb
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

reward_aliases:
  eda_reward_weight: volterra.cocotb.weight
  format_reward_weight: format.weight
  cocotb_timeout_s: volterra.cocotb.timeout_s

reward_config:
  eda_reward_weight: 0.7
  format_reward_weight: 0.3
  cocotb_timeout_s: 120
  # Only a proof rules out a fault that the tests and simulation do not reach.
  volterra.cocotb.unproved_score: 0.8
