description: GRPO on RTL design tasks, rewarded for equivalence, clean synthesis and format.
algorithm: grpo
base_model: Qwen/Qwen2.5-Coder-1.5B-Instruct

dataset:
  generator: volterra.equiv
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

# A wrong design earns at most 0.1, and a proved one at least 0.7.
reward_config:
  volterra.equiv.weight: 0.7
  # Only a proof rules out a fault that simulation does not reach.
  volterra.equiv.unproved_score: 0.8
  volterra.rtl_drc.weight: 0.2
  # Otherwise a clean stub would beat a near miss that has a latch.
  volterra.rtl_drc.only_if: volterra.equiv
  format.weight: 0.1
