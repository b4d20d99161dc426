# The two drivers. Both are always compiled, though only Clang can link libFuzzer.
foreach(driver libfuzzer mutation_test)
  add_library(baton_fuzz_${driver} OBJECT ${driver}.cpp)
  baton_compile_options(baton_fuzz_${driver})
  target_link_libraries(baton_fuzz_${driver} PRIVATE baton::base doctest::doctest)
endforeach()

# baton_fuzz(NAME LIBRARY...) makes NAME.cpp into the test fuzz_NAME, or in a build for fuzzing into
# the program of that name.
function(baton_fuzz name)
  if(BATON_SANITIZE MATCHES fuzzer)
    baton_program(fuzz_${name} ${name}.cpp)
    target_link_libraries(fuzz_${name} PRIVATE baton_fuzz_libfuzzer ${ARGN} -fsanitize=fuzzer)
  else()
    baton_test(fuzz_${name} SOURCES ${name}.cpp LIBRARIES baton_fuzz_mutation_test ${ARGN})
  endif()
endfunction()

baton_fuzz(frame baton::runtime)
baton_fuzz(manifest baton::planner)
baton_fuzz(template baton::text)
