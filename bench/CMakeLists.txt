baton_program(seeded_model seeded_model.cpp)
target_link_libraries(seeded_model PRIVATE baton::model)
