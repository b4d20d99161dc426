baton_library(launch bundle.cpp discovery.cpp launcher.cpp local_gpus.cpp slurm.cpp ssh.cpp)
target_link_libraries(baton_launch PUBLIC baton::runtime PRIVATE PkgConfig::xxhash)
baton_embed(baton_launch remote_worker.sh)
