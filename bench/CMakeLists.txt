baton_program(hop hop.cpp)
target_link_libraries(hop PRIVATE baton::runtime)

add_library(baton_shapes STATIC shapes/shape.cpp shapes/shapes.cpp)
baton_compile_options(baton_shapes)
target_compile_options(baton_shapes PRIVATE -O0)
target_link_libraries(baton_shapes PUBLIC baton::planner)
baton_program(seeded_model seeded_model.cpp)
target_link_libraries(seeded_model PRIVATE baton_shapes baton::model)

baton_program(planner_bench planner/baselines.cpp planner/cases.cpp planner/main.cpp)
target_link_libraries(planner_bench PRIVATE baton::planner)
baton_program(render_template render_template.cpp)
target_link_libraries(render_template PRIVATE baton::text)
