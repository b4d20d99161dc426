baton_library(runtime
  benchmark.cpp
  cluster_probe.cpp
  deployment.cpp
  drafter.cpp
  engine.cpp
  fleet.cpp
  link_meter.cpp
  local_worker.cpp
  messages.cpp
  model_drafter.cpp
  model_location.cpp
  pipeline.cpp
  probe_cache.cpp
  request.cpp
  scheduler.cpp
  slots.cpp
  speculation.cpp
  stage_meter.cpp
  stage_runner.cpp
  step.cpp
  survey.cpp
  worker.cpp
  worker_session.cpp)
target_link_libraries(baton_runtime
  PUBLIC baton::import baton::model baton::text baton::transport
  PRIVATE nlohmann_json::nlohmann_json)
