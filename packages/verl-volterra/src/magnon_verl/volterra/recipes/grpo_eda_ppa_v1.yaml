description: GRPO on making RTL smaller or faster, paid only for designs that are proved equivalent.
algorithm: grpo
base_model: Qwen/Qwen2.5-Coder-1.5B-Instruct

dataset:
  generator: volterra.ppa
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

# A copy of the reference passes, so watch the mean reward and not the pass rate.
reward_config:
  volterra.ppa.weight: 0.95
  format.weight: 0.05
  format.only_if: volterra.ppa
