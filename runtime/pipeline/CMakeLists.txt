baton_library(runtime
  # What both sides say
  cache_piece.cpp messages.cpp request.cpp step.cpp
  # The worker
  block_loader.cpp cache_exchange.cpp cache_store.cpp link_meter.cpp peer_links.cpp stage_host.cpp
  stage_meter.cpp stage_runner.cpp stage_service.cpp worker.cpp worker_session.cpp
  # Reaching and measuring workers
  cluster_probe.cpp fleet.cpp inquiry.cpp local_worker.cpp model_location.cpp probe_cache.cpp
  recruiter.cpp survey.cpp
  # Scheduling
  drafter.cpp model_drafter.cpp prefill_pipeline.cpp scheduler.cpp slots.cpp speculation.cpp
  # Recovery
  assignments.cpp cache_ledger.cpp coordinator.cpp handover.cpp holdings.cpp petitions.cpp
  recovery.cpp reply_gate.cpp retired_nodes.cpp roster.cpp standbys.cpp watchdog.cpp
  # What programs use
  benchmark.cpp deployment.cpp engine.cpp pipeline.cpp)
target_link_libraries(baton_runtime
  PUBLIC baton::import baton::model baton::text baton::transport
  PRIVATE nlohmann_json::nlohmann_json PkgConfig::xxhash)
