include(${PROJECT_SOURCE_DIR}/cmake/highway.cmake)

baton_library(kernels attention_node.cpp delta_rule.cpp kernel_set.cpp packed_matrix.cpp
              product_node.cpp row_nodes.cpp)
target_link_libraries(baton_kernels PUBLIC baton::base ggml::ggml)

if(CMAKE_SYSTEM_PROCESSOR MATCHES "x86_64|AMD64")
  set(instruction_sets AVX3_DL AVX2)
elseif(CMAKE_SYSTEM_PROCESSOR MATCHES "aarch64|arm64")
  set(instruction_sets NEON_WITHOUT_AES)
  # No target of Highway's has just the dot product. All else that this allows is atomics, which
  # simd/ does not use.
  set(instruction_flags -march=armv8.2-a+dotprod)
endif()

# simd/ is compiled once for each of Highway's targets, into a namespace of that name. Highway's
# pragmas enable the instructions, not flags, so none gets into a function that others share.
foreach(set IN LISTS instruction_sets)
  add_library(baton_simd_${set} OBJECT simd/attention.cpp simd/block_products.cpp
              simd/delta_head.cpp simd/float_products.cpp simd/kernel_set.cpp simd/rows.cpp)
  baton_compile_options(baton_simd_${set})
  set_target_properties(baton_simd_${set} PROPERTIES UNITY_BUILD OFF)
  target_link_libraries(baton_simd_${set} PRIVATE baton::base ggml::ggml)
  target_include_directories(baton_simd_${set} SYSTEM PRIVATE ${BATON_HIGHWAY_INCLUDE_DIRS})
  target_compile_definitions(baton_simd_${set} PRIVATE HWY_COMPILE_ONLY_STATIC
                             HWY_BASELINE_TARGETS=HWY_${set} HWY_IS_DEBUG_BUILD=0)
  # A multiplication that the compiler fused in one tile and not in another would change the bits.
  target_compile_options(baton_simd_${set} PRIVATE -O2 -ffp-contract=off ${instruction_flags})
  target_sources(baton_kernels PRIVATE $<TARGET_OBJECTS:baton_simd_${set}>)
endforeach()
