include(support/baton_test.cmake)

foreach(folder base planner transport kernels probe text import model families pipeline
               simulation api cli collectives recovery fuzz)
  add_subdirectory(${folder})
endforeach()
