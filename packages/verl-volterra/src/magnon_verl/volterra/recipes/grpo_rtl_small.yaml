description: A small model learns to write and repair lines of your own Verilog, on a CPU.
algorithm: grpo
base_model: HuggingFaceTB/SmolLM2-135M-Instruct
system_prompt: You write Verilog.

dataset:
  importer: rtl
  path: rtl
  # Single assignments with a few lines around them. The answer is written out up to its `=`.
  options:
    kinds: [fill, repair]
    levels: [1]
    per_module: 8
    prefill: true
    context_chars: 300
    max_prompt_chars: 640
    max_answer_chars: 32
    max_bits: 1000
  test_size: 160

training:
  max_steps: 40
  prompts_per_step: 8
  # A pass is rare at first, and answers that begin alike share their work on a CPU.
  rollout_n: 32
  learning_rate: 3e-5
  max_prompt_tokens: 448
  max_response_tokens: 24
  # A whole step, so that a CPU computes each prompt once. On a GPU, set it to 8192.
  micro_batch_tokens: 131072
  freeze_embeddings: true
  validate_every: 40
  save_every: 10
  keep_checkpoints: 1
