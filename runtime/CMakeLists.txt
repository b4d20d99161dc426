add_subdirectory(text)
add_subdirectory(import)
add_subdirectory(model)
add_subdirectory(pipeline)
