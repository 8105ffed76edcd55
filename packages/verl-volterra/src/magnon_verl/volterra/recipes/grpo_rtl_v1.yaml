description: A 7B code model reasons about your own Verilog, and answers with whole modules.
algorithm: grpo
base_model: Qwen/Qwen2.5-Coder-7B-Instruct
system_prompt: >-
  You are a hardware engineer. Reason inside <think></think> first. Then give the whole Verilog
  module in one code block.

dataset:
  importer: rtl
  path: rtl
  options:
    kinds: [fill, repair]
    levels: [4]
    per_module: 8
    max_prompt_chars: 16000
  test_size: 200

# These follow CodeV-R1's published run, but for two things. The batch is half as large, since one
# repository gives fewer tasks, and prompts may be longer, since they hold code.
training:
  max_steps: 300
  prompts_per_step: 64
  rollout_n: 16
  learning_rate: 1e-6
  temperature: 1.0
  kl_coeff: 0
  max_prompt_tokens: 8192
  max_response_tokens: 16384
  micro_batch_tokens: 24576
  truncated: penalty
  length_penalty: 1.0
  validate_every: 20
  save_every: 20

grpo:
  filter_groups: true

validation:
  samples: 4

reward_config:
  volterra.equiv.weight: 0.9
  # Mined tasks require a proof. This is for tasks from elsewhere.
  volterra.equiv.unproved_score: 0.8
  format.weight: 0.1
  format.reasoning: required

verl:
  # Two updates a step, with more room to raise a token's probability than to lower it.
  actor_rollout_ref.actor.ppo_mini_batch_size: 32
  actor_rollout_ref.actor.clip_ratio_low: 0.2
  actor_rollout_ref.actor.clip_ratio_high: 0.28
  actor_rollout_ref.actor.optim.clip_grad: 0.5
  actor_rollout_ref.actor.optim.weight_decay: 0.0
