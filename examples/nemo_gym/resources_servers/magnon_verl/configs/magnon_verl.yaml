magnon_verl:
  resources_servers:
    magnon_verl:
      entrypoint: app.py
      domain: other
      description: Verifier rewards from a magnon-verl reward router
      router_url: ${oc.env:MAGNON_VERL_REWARD_ROUTER,http://127.0.0.1:8561}

magnon_verl_agent:
  responses_api_agents:
    simple_agent:
      entrypoint: app.py
      resources_server: {type: resources_servers, name: magnon_verl}
      model_server: {type: responses_api_models, name: policy_model}

magnon_verl_environment:
  environment_servers:
    legacy_agent:
      entrypoint: app.py
      agent_server: {type: responses_api_agents, name: magnon_verl_agent}
