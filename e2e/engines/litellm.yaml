# The models that start-vllm serves. start-litellm sets the variables.
model_list:
  - model_name: smol
    litellm_params: &chat
      model: hosted_vllm/HuggingFaceTB/SmolLM2-135M-Instruct
      api_base: os.environ/CHAT_URL
      api_key: unused
  # Answers 429 after 10 requests in a minute.
  - model_name: smol-limited
    litellm_params:
      <<: *chat
      rpm: 10

router_settings:
  num_retries: 0
  disable_cooldowns: true
  optional_pre_call_checks: [enforce_model_rate_limits]

litellm_settings:
  telemetry: false
