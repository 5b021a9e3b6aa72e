find_package(CLI11 REQUIRED)
find_package(tomlplusplus REQUIRED)

# All of the program but `main`, so that tests can link its parts.
add_library(onceward_cli STATIC)
onceward_sources(onceward_cli commands/** config/** import/** terminal/** worker/**)
target_link_libraries(onceward_cli PUBLIC
  Onceward::any Onceward::webhook Onceward::inbox Onceward::admin onceward_attach
  Onceward::trace
  Boost::headers CLI11::CLI11 tomlplusplus::tomlplusplus)
target_compile_definitions(onceward_cli PRIVATE "ONCEWARD_VERSION=\"${PROJECT_VERSION}\"")
foreach(broker IN ITEMS nats kafka)
  if(TARGET Onceward::${broker})
    string(TOUPPER ${broker} name)
    target_link_libraries(onceward_cli PUBLIC Onceward::${broker})
    target_compile_definitions(onceward_cli PRIVATE ONCEWARD_WITH_${name})
  else()
    set_source_files_properties(worker/brokers/${broker}.cpp PROPERTIES HEADER_FILE_ONLY ON)
  endif()
endforeach()

add_executable(onceward)
onceward_sources(onceward main.cpp)
target_link_libraries(onceward PRIVATE onceward_cli)
