# The application of docs/tutorial.md, as a project of its own.
cmake_minimum_required(VERSION 3.25)
project(Shop LANGUAGES CXX)

if(ONCEWARD_URL)
  include(FetchContent)
  FetchContent_Declare(Onceward GIT_REPOSITORY "${ONCEWARD_URL}" GIT_TAG main)
  FetchContent_MakeAvailable(Onceward)
else()
  find_package(Onceward REQUIRED COMPONENTS sqlite)
endif()

add_executable(shop main.cpp)
target_link_libraries(shop PRIVATE Onceward::sqlite)

add_executable(shop_test shop_test.cpp)
target_link_libraries(shop_test PRIVATE Onceward::sqlite Onceward::testing)
