dataset.path: examples/rtl
dataset.options.per_module: 2
dataset.options.max_answer_chars: 420
verl.actor_rollout_ref.actor.ppo_mini_batch_size: 2
